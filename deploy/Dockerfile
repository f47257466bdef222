# From the root of the repository: docker build -f deploy/Dockerfile -t ebb .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/ebb ./cmd/ebb && mkdir /out/data

FROM scratch
# The authorities are for a shared store that is reached by HTTPS.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ebb /usr/local/bin/ebb
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV PATH=/usr/local/bin EBB_DATA_DIR=/data/ebb EBB_LISTEN=0.0.0.0:9092
VOLUME /data
EXPOSE 9092 10092
ENTRYPOINT ["ebb"]
CMD ["serve"]
