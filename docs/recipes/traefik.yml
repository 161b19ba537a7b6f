http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [ringlimit, hide-settle]
      service: api
  middlewares:
    ringlimit:
      forwardAuth:
        address: http://127.0.0.1:8080
        trustForwardHeader: false
        authResponseHeadersRegex: (?i)^X.(Account.Id|RateLimit.Ticket)$
    hide-settle:
      headers:
        customResponseHeaders:
          X-RateLimit-Ticket: ""
          X-RateLimit-Settle: ""
  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:3000
