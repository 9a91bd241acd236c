# From the repository's root:
#   docker build -f integration/deploy/Dockerfile --build-arg VERSION=v1.2.3 -t millrace .
FROM golang:1.26 AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
ARG GOPROXY
RUN go mod download
COPY . .
ARG VERSION
RUN go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /millrace ./cmd/millrace && mkdir -m 0700 /state

# The base has CA certificates and time zones, and no shell.
FROM gcr.io/distroless/static-debian12:nonroot
LABEL org.opencontainers.image.title="Millrace" org.opencontainers.image.licenses="Apache-2.0"
COPY --from=build /millrace /usr/local/bin/millrace
# The default state_dir is relative, and so lies in this volume.
COPY --from=build --chown=65532:65532 /state /var/lib/millrace
# By number, so that Kubernetes can tell that it is not root.
USER 65532:65532
WORKDIR /var/lib/millrace
VOLUME /var/lib/millrace
ENTRYPOINT ["/usr/local/bin/millrace"]
CMD ["--help"]
