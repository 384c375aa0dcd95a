apiVersion: v2
name: tfcache
description: A registry, network mirror and verifying cache for Terraform and OpenTofu
type: application
version: 0.2.0
