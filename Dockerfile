# hack/image makes the same image without Docker.
FROM rust:1.95-bookworm AS source
WORKDIR /refit
COPY . .

FROM source AS build-plugin
RUN cargo build --locked --release --package refit-cli

# docker build --target plugin --output FOLDER .
FROM scratch AS plugin
COPY --from=build-plugin /refit/target/release/kubectl-refit /

FROM source AS build
RUN hack/image --root /image

FROM scratch
COPY --from=build /image /
USER 65534:65534
ENTRYPOINT ["/manager"]
