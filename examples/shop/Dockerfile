# Build it from the repository's root: docker build -f examples/shop/Dockerfile .
FROM golang:1.26 AS build
COPY . /src
RUN CGO_ENABLED=0 go -C /src build -o /shop ./examples/shop

FROM scratch
COPY --from=build /shop /shop
USER 1000
ENTRYPOINT ["/shop"]
CMD ["web"]
