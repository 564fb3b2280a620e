FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
# A release replaces this stage with a folder of programs that are already built.
ARG TARGETARCH
RUN cargo build --release --locked --bin threadmend && install -D target/release/threadmend "/$TARGETARCH/threadmend"

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home threadmend \
    && install -d -m 700 -o threadmend -g threadmend /data \
    && mkdir /etc/threadmend \
    && printf 'data_dir = "/data"\nopenclaw_dir = ""\n\n[server]\nlisten = "0.0.0.0:7411"\n' >/etc/threadmend/config.toml
ARG TARGETARCH
COPY --from=build /$TARGETARCH/threadmend /usr/local/bin/
ENV THREADMEND_CONFIG=/etc/threadmend/config.toml
USER 10001:10001
VOLUME /data
EXPOSE 7411
ENTRYPOINT ["threadmend"]
CMD ["run"]
