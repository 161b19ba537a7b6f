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
                use_remote_address: true
                route_config:
                  response_headers_to_remove: [x-ratelimit-ticket, x-ratelimit-settle]
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        - match: { prefix: / }
                          # A streamed answer may take longer than Envoy's usual 15 s.
                          route: { cluster: api, timeout: 600s }
                # The filter answers every refusal with 429. These bring back the other statuses.
                local_reply_config:
                  mappers:
                    - status_code: 400
                      filter:
                        metadata_filter:
                          match_if_key_not_found: false
                          matcher: { filter: envoy.filters.http.ratelimit, path: [{ key: status }], value: { string_match: { exact: "400" } } }
                    - status_code: 401
                      filter:
                        metadata_filter:
                          match_if_key_not_found: false
                          matcher: { filter: envoy.filters.http.ratelimit, path: [{ key: status }], value: { string_match: { exact: "401" } } }
                    - status_code: 403
                      filter:
                        metadata_filter:
                          match_if_key_not_found: false
                          matcher: { filter: envoy.filters.http.ratelimit, path: [{ key: status }], value: { string_match: { exact: "403" } } }
                http_filters:
                  - name: remove-forgeries
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
                      mutations:
                        request_mutations:
                          - remove_on_match:
                              key_matcher: { safe_regex: { regex: x.account.id|x.ratelimit.ticket } }
                  # Put your own check of the key here, such as jwt_authn. It must set x-account-id.
                  - name: check-key
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.api_key_auth.v3.ApiKeyAuth
                      credentials: [{ key: "replace-with-a-secret", client: acme }]
                      key_sources: [{ header: authorization }]
                      forwarding: { header: x-account-id }
                  - name: ringlimit
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ratelimit.v3.RateLimit
                      domain: api
                      # Above the server's --redis-deadline. Envoy's own default is 20 ms.
                      timeout: 2s
                      failure_mode_deny: true
                      status_on_error: { code: ServiceUnavailable }
                      rate_limit_service:
                        transport_api_version: V3
                        grpc_service: { envoy_grpc: { cluster_name: ringlimit } }
                      # Envoy drops a whole descriptor if one of its headers is missing, so each has its own.
                      rate_limits:
                        - actions: [{ remote_address: {} }]
                        - actions: [{ request_headers: { header_name: ":method", descriptor_key: method } }]
                        - actions: [{ request_headers: { header_name: ":path", descriptor_key: path } }]
                        - actions: [{ request_headers: { header_name: x-account-id, descriptor_key: account } }]
                        - actions: [{ request_headers: { header_name: x-tenant, descriptor_key: tenant } }]
                        # Reserves 1,000 tokens, unless the policy's route sets another amount.
                        - actions: [{ generic_key: { descriptor_key: amount, descriptor_value: tokens } }]
                          hits_addend: { number: 1000 }
                        # When the stream ends, this frees the request's places in flight,
                        - apply_on_stream_done: true
                          actions:
                            - metadata: { descriptor_key: ticket, metadata_key: { key: envoy.filters.http.ratelimit, path: [{ key: ticket }] } }
                        # and this reports the true amount. A refused request has no ticket, so it sends neither.
                        - apply_on_stream_done: true
                          actions:
                            - metadata: { descriptor_key: ticket, metadata_key: { key: envoy.filters.http.ratelimit, path: [{ key: ticket }] } }
                            - generic_key: { descriptor_key: amount, descriptor_value: tokens }
                          hits_addend: { format: "%RESP(x-used-tokens)%" }
                  - name: router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: ringlimit
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          common_http_protocol_options: { idle_timeout: 20s }
          explicit_http_config: { http2_protocol_options: {} }
      health_checks:
        - { grpc_health_check: {}, timeout: 2s, interval: 1s, no_traffic_interval: 1s, healthy_threshold: 1, unhealthy_threshold: 1 }
      load_assignment:
        cluster_name: ringlimit
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8090 }
    - name: api
      load_assignment:
        cluster_name: api
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 3000 }
