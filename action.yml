name: Set up tfcache
description: >-
  Install tfcache and its tofu and terraform shims, and keep its cache between jobs.
  Use it after the checkout, and after any step that installs a client.

inputs:
  archive:
    description: The URL of a release archive for the runner. Without one, tfcache is built from this action's source, once.
    default: ""
  sha256:
    description: That archive's SHA-256, from the release's checksums.txt.
    default: ""
  cache:
    description: Set it to false if a server or a bucket has the packages.
    default: "true"
  cache-key:
    description: What makes a job save the cache anew. The default is a hash of the lock files and version files.
    default: ""

outputs:
  cache-hit:
    description: Whether a cache with exactly this key was restored.
    value: ${{ steps.cache.outputs.cache-hit }}

runs:
  using: composite
  steps:
    - name: Choose the folders
      id: prepare
      shell: bash
      run: |
        {
          echo "TFCACHE_CACHE_DIR=${TFCACHE_CACHE_DIR:-$RUNNER_TEMP/tfcache/cache}"
          # Terragrunt would keep a second copy of each provider.
          echo "TG_NO_AUTO_PROVIDER_CACHE_DIR=true"
        } >> "$GITHUB_ENV"
        mkdir -p "$RUNNER_TEMP/tfcache/bin"
        command -v go > /dev/null || echo "lacks-go=true" >> "$GITHUB_OUTPUT"
        cd "$GITHUB_ACTION_PATH"
        source=$(find . -path './.*' -prune -o -type f -exec openssl dgst -sha256 -r {} + | LC_ALL=C sort | openssl dgst -sha256 -r | cut -c 1-64)
        echo "source=$source" >> "$GITHUB_OUTPUT"

    - name: Download tfcache
      if: inputs.archive != ''
      shell: bash
      env:
        ARCHIVE: ${{ inputs.archive }}
        SHA256: ${{ inputs.sha256 }}
      run: |
        cd "$RUNNER_TEMP/tfcache/bin"
        curl --fail --silent --show-error --location --retry 3 --output archive --url "$ARCHIVE"
        found=$(openssl dgst -sha256 -r archive | cut -c 1-64)
        if [[ $found != "$SHA256" ]]; then
          echo "::error::The archive's SHA-256 is $found. Set the input sha256 to the one in the release's checksums.txt; if it is, do not trust this archive."
          exit 1
        fi
        if [[ $RUNNER_OS == Windows ]]; then unzip -o -q archive tfcache.exe; else tar -xzf archive tfcache; fi
        rm archive

    - name: Restore the built tfcache
      id: built
      if: inputs.archive == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/tfcache/bin
        key: tfcache-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.source }}

    - name: Install Go
      if: inputs.archive == '' && steps.built.outputs.cache-hit != 'true' && steps.prepare.outputs.lacks-go == 'true'
      uses: actions/setup-go@v5
      with:
        go-version: stable
        cache: false

    - name: Build tfcache
      if: inputs.archive == '' && steps.built.outputs.cache-hit != 'true'
      shell: bash
      env:
        CGO_ENABLED: "0"
        GOTOOLCHAIN: auto
        GOWORK: "off"
      run: go build -C "$GITHUB_ACTION_PATH" -tags disable_grpc_modules -o "$RUNNER_TEMP/tfcache/bin/" ./cmd/tfcache

    - name: Save the built tfcache
      if: inputs.archive == '' && steps.built.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tfcache/bin
        key: tfcache-program-${{ runner.os }}-${{ runner.arch }}-${{ steps.prepare.outputs.source }}

    - name: Install the shims
      shell: bash
      run: |
        "$RUNNER_TEMP/tfcache/bin/tfcache" version
        "$RUNNER_TEMP/tfcache/bin/tfcache" shims install "$RUNNER_TEMP/tfcache/shims" > /dev/null
        printf '%s\n' "$RUNNER_TEMP/tfcache/bin" "$RUNNER_TEMP/tfcache/shims" >> "$GITHUB_PATH"

    # v1/local has the unpacked trees, which are made again from the archives.
    - name: Restore the cache, and save it when the job ends
      id: cache
      if: inputs.cache == 'true'
      uses: actions/cache@v4
      with:
        path: |
          ${{ env.TFCACHE_CACHE_DIR }}/format
          ${{ env.TFCACHE_CACHE_DIR }}/v1/*
          !${{ env.TFCACHE_CACHE_DIR }}/v1/local
        key: tfcache-v1-${{ runner.os }}-${{ runner.arch }}-${{ inputs.cache-key || hashFiles('**/.terraform.lock.hcl', '**/tfcache.lock.hcl', '**/.terraform-version', '**/.opentofu-version', '**/.tool-versions') }}
        restore-keys: tfcache-v1-${{ runner.os }}-${{ runner.arch }}-

    # An older key's cache is about to be saved under the new one, and would grow without end.
    - name: Drop what is no longer used
      if: inputs.cache == 'true' && steps.cache.outputs.cache-hit == 'false'
      shell: bash
      run: |
        # Only the folder is pruned, and a bucket's settings are an error without the bucket.
        unset TFCACHE_CONFIG "${!TFCACHE_S3_@}"
        tfcache prune --storage= --older-than 30d
