static_resources:
  listeners:
    - address:
        socket_address: { address: 0.0.0.0, port_value: 80 }
      filter_chains:
        - filters:
            - name: http
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # Appends the client's address to X-Forwarded-For.
                use_remote_address: true
                route_config:
                  response_headers_to_remove: [x-ratelimit-ticket, x-ratelimit-settle]
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          route: { cluster: api }
                http_filters:
                  - name: remove-forgeries
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        request_mutations:
                          - remove_on_match:
                              key_matcher: { safe_regex: { regex: x.account.id|x.ratelimit.ticket } }
                  - name: ringlimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      status_on_error: { code: ServiceUnavailable }
                      allowed_headers:
                        patterns: [{ safe_regex: { regex: .+ } }]
                      http_service:
                        server_uri: { uri: http://ringlimit, cluster: ringlimit, timeout: 35s }
                        authorization_response:
                          allowed_upstream_headers:
                            patterns: [{ exact: x-account-id }, { exact: x-ratelimit-ticket }]
                          allowed_client_headers_on_success:
                            # All of the limit headers, and not the ticket.
                            patterns:
                              - safe_regex: { regex: "x-ratelimit-(limit|remaining|reset)(-.+)?|x-ratelimit-(tier|source|plan)|ratelimit(-policy)?" }
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: ringlimit
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options: { idle_timeout: 20s }
          explicit_http_config: { http_protocol_options: {} }
      load_assignment:
        cluster_name: ringlimit
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }
    - name: api
      load_assignment:
        cluster_name: api
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 3000 }
