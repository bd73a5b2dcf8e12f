# From the repository's root: docker build -f deploy/Dockerfile -t fusebox .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/fusebox-cli --root /out

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/fusebox /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["fusebox"]
CMD ["run", "/etc/fusebox/fusebox.yml"]
