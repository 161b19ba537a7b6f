http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [ringlimit]
      service: api
  middlewares:
    ringlimit:
      forwardAuth:
        address: http://127.0.0.1:8080
        trustForwardHeader: false
        authResponseHeadersRegex: (?i)^X.Account.Id$
  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
