{{/* Refuses values with which the server would not start, or would lose what is published. */}}
{{- define "tfcache.checks" -}}
{{- $storage := .Values.storage -}}
{{- $auth := .Values.auth -}}
{{- $claim := include "tfcache.claim" . -}}
{{- if and $storage.redirect (not $storage.url) -}}
{{- fail "storage.redirect sends clients to a bucket: set storage.url" -}}
{{- end -}}
{{- if and (regexMatch "^(gs|azblob)://" $storage.url) (or $storage.endpoint $storage.region $storage.accessKey) -}}
{{- fail "storage.endpoint, region and accessKey are for s3:// alone: remove them" -}}
{{- end -}}
{{- if and (hasPrefix "azblob://" $storage.url) (not (or $storage.azureAccount $storage.existingSecret .Values.env)) -}}
{{- fail "azblob:// needs the account's name: set storage.azureAccount" -}}
{{- end -}}
{{- if and $claim (gt (include "tfcache.replicas" . | int) 1) -}}
{{- fail "a claim is for one replica: set replicas=1, or leave persistence off" -}}
{{- end -}}
{{- if and (not (or $storage.url $claim)) (contains "publish:" (toJson (list $auth.tokens $auth.grants))) -}}
{{- fail "what is published would be lost with the pod: set storage.url or persistence.enabled" -}}
{{- end -}}
{{- if and $auth.login.clientId (not (or $auth.login.issuer $auth.oidc.issuer)) -}}
{{- fail "auth.login.clientId needs auth.login.issuer" -}}
{{- end -}}
{{- if and $auth.restrict .Values.settings.restrict -}}
{{- fail "auth.restrict would replace settings.restrict, and open its namespaces: list them all in auth.restrict" -}}
{{- end -}}
{{- if and $auth.restrict (not (or (include "tfcache.tokenSecret" .) $auth.oidc.issuer $auth.login.clientId)) -}}
{{- fail "auth.restrict needs callers who can be told apart: set auth.tokens, auth.oidc or auth.login" -}}
{{- end -}}
{{- end -}}
