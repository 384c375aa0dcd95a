package storage

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	account "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/tfcache/tfcache/internal/remedy"
)

// azureIdentity is a Microsoft Entra identity whose errors tell a refusal from an outage.
type azureIdentity struct {
	source azcore.TokenCredential
	// first is kept for the first request. Some sources, like the Azure CLI, take
	// seconds for a token and keep none.
	first atomic.Pointer[azcore.AccessToken]
}

// prefetch fails unless there is an identity. An outage is no error.
func (i *azureIdentity) prefetch(ctx context.Context) error {
	token, err := i.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{"https://storage.azure.com/.default"}})
	if refusal, refused := errors.AsType[*remedy.Error](err); refused {
		return refusal
	} else if err == nil {
		i.first.Store(&token)
	}
	return nil
}

func (i *azureIdentity) GetToken(ctx context.Context, options policy.TokenRequestOptions) (azcore.AccessToken, error) {
	if token := i.first.Swap(nil); token != nil && time.Until(token.ExpiresOn) > time.Minute {
		return *token, nil
	}
	token, err := i.source.GetToken(ctx, options)
	failed, asked := errors.AsType[*azidentity.AuthenticationFailedError](err)
	if err == nil || ctx.Err() != nil || asked && (failed.RawResponse == nil || isOutage(failed.RawResponse.StatusCode)) {
		return token, err
	}
	return token, noAzureIdentity(err)
}

func noAzureIdentity(cause error) error {
	// The library draws rules across its messages.
	message := strings.ReplaceAll(cause.Error(), strings.Repeat("-", 80), "")
	return remedy.Add(fmt.Errorf("no Azure credentials (%w)", oneLine(message)), `set AZURE_STORAGE_KEY, give this machine an identity, or run "az login"`)
}

// azureDelegation keeps the key that Azure lends an identity to sign URLs with.
type azureDelegation struct {
	account *account.Client
	lent    atomic.Pointer[lentKey]
}

type lentKey struct {
	key   *account.UserDelegationCredential
	until time.Time
}

// keyUntil returns a key that holds until the given time or later.
func (d *azureDelegation) keyUntil(ctx context.Context, until time.Time) (*account.UserDelegationCredential, error) {
	if lent := d.lent.Load(); lent != nil && lent.until.After(until) {
		return lent.key, nil
	}
	// The early start allows for clocks that differ.
	start, end := time.Now().Add(-15*time.Minute), until.Add(time.Hour).Truncate(time.Second)
	key, err := d.account.GetUserDelegationCredential(ctx, account.KeyInfo{
		Start: new(start.UTC().Format(sas.TimeFormat)), Expiry: new(end.UTC().Format(sas.TimeFormat)),
	}, nil)
	if err == nil {
		d.lent.Store(&lentKey{key, end})
	}
	return key, err
}
