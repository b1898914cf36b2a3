# From the top of the repository: docker build -f deploy/Dockerfile -t plimsoll .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

# Mappers and reducers run in this image: build on it to add their interpreters.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 7420 plimsoll
COPY --from=build /source/target/release/plimsoll /usr/local/bin/
USER 7420
WORKDIR /home/plimsoll
EXPOSE 7420 7421
ENTRYPOINT ["tini", "--", "plimsoll"]
CMD ["serve", "--listen", "0.0.0.0"]
