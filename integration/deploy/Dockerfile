# From the repository's root: docker build -f integration/deploy/Dockerfile -t millrace .
FROM golang:1.26 AS build
ENV CGO_ENABLED=0 GOTOOLCHAIN=auto
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /millrace ./cmd/millrace && mkdir /state

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /millrace /usr/local/bin/millrace
# The default state_dir is relative, and so lies in this volume.
COPY --from=build --chown=nonroot:nonroot /state /var/lib/millrace
WORKDIR /var/lib/millrace
VOLUME /var/lib/millrace
ENTRYPOINT ["/usr/local/bin/millrace"]
CMD ["--help"]
