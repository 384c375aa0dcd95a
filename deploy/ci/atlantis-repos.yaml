# Atlantis's server-side repo config (--repo-config). Add tfcache to the Atlantis
# image, set TFCACHE_CACHE_DIR to a folder on its data volume, and start Atlantis
# with --use-tf-plugin-cache=false. Projects that plan at once then share one
# download and one copy of each provider. To put an organisation's server behind
# that, set TFCACHE_SERVER and TF_TOKEN_<its host> as well.
repos:
  - id: /.*/
    workflow: tfcache

workflows:
  tfcache:
    plan:
      steps:
        - run: tfcache exec --tf-path "terraform${ATLANTIS_TERRAFORM_VERSION}" -- terraform init -input=false
        - plan
    apply:
      steps:
        - apply
