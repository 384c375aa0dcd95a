apiVersion: v2
name: tfcache
description: A verifying cache and network mirror for Terraform and OpenTofu providers
type: application
version: 0.1.0
