version: 2
project_name: tfcache

before:
  hooks:
    - mkdir -p bin/completions
    - sh -c 'for shell in bash zsh fish powershell; do go run -tags disable_grpc_modules ./cmd/tfcache completion $shell > bin/completions/tfcache.$shell || exit; done'
    - sh -c 'go run ./internal/notices > bin/THIRD-PARTY-NOTICES.txt'

builds:
  - main: ./cmd/tfcache
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    tags: [disable_grpc_modules]
    # make gives the commit, which GoReleaser does not find in a checkout that has no remote.
    ldflags: ['-s -w -X main.release={{ .Version }} -X main.commit={{ envOrDefault "COMMIT" "" }}']
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files:
      - README.md
      - docs
      - src: bin/THIRD-PARTY-NOTICES.txt
        strip_parent: true
      - src: bin/completions/*
        dst: completions
        strip_parent: true

nfpms:
  - formats: [deb]
    maintainer: tfcache maintainers
    description: Provider cache, mirror server and parallel runner for Terraform and OpenTofu
    section: devel
    recommends: [ca-certificates, git]
    contents:
      - {src: bin/completions/tfcache.bash, dst: /usr/share/bash-completion/completions/tfcache}
      - {src: bin/completions/tfcache.zsh, dst: /usr/share/zsh/vendor-completions/_tfcache}
      - {src: bin/completions/tfcache.fish, dst: /usr/share/fish/vendor_completions.d/tfcache.fish}
      - {src: README.md, dst: /usr/share/doc/tfcache/README.md}
      - {src: bin/THIRD-PARTY-NOTICES.txt, dst: /usr/share/doc/tfcache/THIRD-PARTY-NOTICES.txt}
      - {src: docs, dst: /usr/share/doc/tfcache/docs, type: tree}

checksum:
  name_template: checksums.txt

# There is nowhere to publish to yet.
release:
  disable: true
