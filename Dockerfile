# docker build -t graphlathe . && docker run -p 8080:8080 -v graphlathe:/data graphlathe
ARG BASE=docker.io/library/debian:12-slim

FROM ${BASE} AS build
WORKDIR /source
COPY mk/dependencies.mk mk/
COPY tools/packages tools/
RUN tools/packages install make && make -f mk/dependencies.mk build-packages
COPY . .
RUN make dashboard && strip build/graphlathe build/graphlathed

FROM ${BASE}
# libarchive is loaded on first use, so ldd does not show it. tini reaps the job of a killed worker.
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        ca-certificates tini libarchive13 libcurl3-gnutls libdeflate0 libjansson4 libmicrohttpd12 libnettle8 \
        libpcre2-8-0 libpq5 libprotobuf-c1 libseccomp2 libsqlite3-0 libuv1 libyaml-0-2 zlib1g \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin graphlathe \
    && install -d -o graphlathe -g graphlathe -m 0700 /data
COPY --from=build /source/build/graphlathe /source/build/graphlathed /usr/local/bin/
# A library that is missing from the list above fails the build, and not the first job.
RUN graphlathe serve --help > /dev/null

# With no settings it makes a token at first start, and prints it. GRAPHLATHE_TOKEN_FILE takes the place of that.
ENV GRAPHLATHE_LISTEN=0.0.0.0:8080 GRAPHLATHE_DATA=/data GRAPHLATHE_MAKE_TOKEN=1
USER 10001:10001
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=15s --timeout=6s --start-period=10s CMD ["graphlathe", "serve", "--check-health"]
ENTRYPOINT ["tini", "--", "graphlathe"]
CMD ["serve"]
