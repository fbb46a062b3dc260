# hack/image makes the same image without Docker.
FROM rust:1.95-bookworm AS build
WORKDIR /refit
COPY . .
RUN hack/image --root /image

FROM scratch
COPY --from=build /image /
USER 65534:65534
ENTRYPOINT ["/manager"]
