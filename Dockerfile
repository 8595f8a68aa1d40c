FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY Cargo.toml Cargo.lock README.md ./
COPY src src
# Naming the target keeps static linking away from build scripts and macros.
RUN target=$(rustc --print host-tuple) \
 && RUSTFLAGS="-C target-feature=+crt-static" cargo build --release --locked --bin churnguard --target "$target" \
 && cp "target/$target/release/churnguard" /churnguard

FROM scratch
COPY --from=build /churnguard /churnguard
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["/churnguard"]
CMD ["serve"]
