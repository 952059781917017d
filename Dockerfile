ARG BUILDER=golang:1.26
# Command handlers need a shell. Pass an image that also has the programs that yours call, or scratch if you have none.
ARG RUNTIME=busybox:stable

FROM ${BUILDER} AS build
WORKDIR /src
ENV CGO_ENABLED=0
COPY . .
RUN ["go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", "/out/bin/", "./cmd/..."]
# Empty folders, for volumes to take their owner from.
WORKDIR /out/home/data
WORKDIR /out/home/trust
WORKDIR /out/home/certificates
WORKDIR /out/home/tmp

FROM ${RUNTIME}
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/bin/ /usr/local/bin/
COPY --from=build --chown=65532:65532 /out/home/ /var/lib/synservice/
ENV PATH=/usr/local/bin:/usr/bin:/bin TMPDIR=/var/lib/synservice/tmp
USER 65532:65532
WORKDIR /var/lib/synservice/data
EXPOSE 4222 6222 8080
CMD ["synservice", "--help"]
