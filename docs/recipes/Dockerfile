FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path harness --root /usr/local

FROM debian:bookworm-slim
# Root certificates, for an upstream, a key service or a Redis that has TLS.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 65532 -g 65532 /var/lib/ringlimit
COPY --from=build /usr/local/bin/ringlimit /usr/local/bin/ringlimit
USER 65532:65532
WORKDIR /var/lib/ringlimit
ENV RINGLIMIT_LISTEN=0.0.0.0:8080
ENV RINGLIMIT_ADMIN=0.0.0.0:8081
EXPOSE 8080 8081
ENTRYPOINT ["ringlimit"]
CMD ["serve"]
