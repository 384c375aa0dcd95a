# Example alerts for "tfcache serve". Name this file in rule_files, and scrape the
# servers under the job name "tfcache".
groups:
  - name: tfcache
    rules:
      - alert: TfcacheDown
        expr: up{job="tfcache"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The server is down, or its disk or descriptors keep it from answering a scrape.

      - alert: TfcacheNotReady
        expr: tfcache_ready == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The cache folder cannot be read or has no room. /readyz and the log say which.

      - alert: TfcacheFailingRequests
        expr: sum without (route, code) (rate(tfcache_requests_total{code=~"5..", route!="health"}[5m])) / sum without (route, code) (rate(tfcache_requests_total{route!~"health|metrics"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests fail. A 503 is the disk or the bucket, and a 502 an origin.

      - alert: TfcacheDiskErrors
        expr: increase(tfcache_disk_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The disk was full or failed, or no descriptor was free.

      - alert: TfcacheDescriptorsLow
        expr: process_open_fds{job="tfcache"} / process_max_fds{job="tfcache"} > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The server has used 80% of its limit on open files. Raise the limit.

      - alert: TfcacheCacheDeleted
        expr: increase(tfcache_cache_deletions_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Something deleted the cache folder, so all is being fetched again. With no bucket, restore what was published.

      - alert: TfcacheOverMaxSize
        expr: tfcache_over_max_size == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: What is linked, in use or not yet uploaded is more than --max-size.

      - alert: TfcacheEvictingFast
        expr: increase(tfcache_evictions_total[1h]) > 100
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The disk or --max-size is too small for what callers use.

      - alert: TfcacheBucketDown
        expr: tfcache_bucket_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The bucket is silent, down or refusing the key. The log says which.

      - alert: TfcacheUploadsStuck
        expr: min_over_time(tfcache_pending_uploads[15m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Uploads are not reaching the bucket, so other replicas fetch the same packages.

      - alert: TfcacheSigningKeyNotShared
        expr: tfcache_signing_key_shared == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: This replica has not got the bucket's key, so replicas refuse each other's file URLs.

      - alert: TfcacheCallersRefused
        expr: sum without (route, code) (rate(tfcache_requests_total{code="401", route!="page"}[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Many requests have a wrong token or a wrong signature.

      - alert: TfcacheBadSettings
        expr: tfcache_reload_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The config or the token file has a mistake. The log names it.

      - alert: TfcacheTokensGone
        expr: tfcache_tokens == 0 and max_over_time(tfcache_tokens[1h]) > 0
        labels: {severity: critical}
        annotations:
          summary: The token file is gone or empty, so none of its callers is let in.

      - alert: TfcacheOriginErrors
        expr: rate(tfcache_origin_errors_total[10m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Calls to origins keep failing. What is cached is still served.
