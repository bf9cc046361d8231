# The image has no Node or Python, so it suits remote servers, the reverse proxy, `audit` and `report`.
FROM rust:1.95-slim-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md LICENSE ./
COPY crates crates
COPY packaging/notices packaging/
RUN cargo build --release --locked && packaging/notices && mkdir /state

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/rugstop /usr/local/bin/rugstop
COPY --from=build /source/LICENSE* /usr/share/doc/rugstop/
COPY --from=build --chown=nonroot:nonroot --chmod=700 /state /state
ENV RUGSTOP_HOME=/state
VOLUME /state
WORKDIR /project
ENTRYPOINT ["/usr/local/bin/rugstop"]
