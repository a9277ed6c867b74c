# docker build -t doorstep-agent -f cross/agent.Dockerfile .     --platform works as for the proxy's image
ARG BUILDER=rust:1.94-bookworm

FROM --platform=$BUILDPLATFORM $BUILDER AS build
ARG TARGETARCH
WORKDIR /src
COPY cross/common.sh cross/add-target cross/
RUN cross/add-target "$TARGETARCH"
COPY . .
RUN cross/build kubectl-doorstep "$TARGETARCH" /out

FROM --platform=$TARGETPLATFORM scratch
LABEL org.opencontainers.image.title="doorstep-agent" \
      org.opencontainers.image.description="Keeps doorstep's nodes, address and certificates current" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /out/kubectl-doorstep /usr/bin/kubectl-doorstep
COPY --from=build /out/kubectl-doorstep.licences /src/LICENSE-APACHE /src/LICENSE-MIT /usr/share/doc/kubectl-doorstep/
# The proxy's group, but another user, so that the proxy cannot read the credential.
USER 65533:65532
ENTRYPOINT ["/usr/bin/kubectl-doorstep", "agent"]
