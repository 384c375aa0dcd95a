package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	account "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/tfcache/tfcache/internal/remedy"
)

// azuriteConnection is what "UseDevelopmentStorage=true" stands for. The key is
// the published one that every Azurite has.
const azuriteConnection = "AccountName=devstoreaccount1;BlobEndpoint=http://127.0.0.1:10000/devstoreaccount1;" +
	"AccountKey=Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw=="

// connectAzure reads the variables that the Azure CLI reads, in its order: a
// connection string, an account's key, a SAS token, and else a Microsoft Entra identity.
func connectAzure(ctx context.Context, container string) (service, error) {
	transport, err := newTransport("")
	if err != nil {
		return nil, err
	}
	options := &account.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport: &http.Client{Transport: transport},
		// The library's second pause is three times its first, and so on.
		Retry: policy.RetryOptions{MaxRetries: cloudTries - 1, RetryDelay: cloudFirstPause / 2, MaxRetryDelay: time.Second},
	}}
	s := &azureService{name: container}
	var client *account.Client
	if connection := azureSetting("CONNECTION_STRING"); connection != "" {
		client, err = azureByConnectionString(connection, options)
	} else {
		client, s.delegation, err = azureByAccount(ctx, options)
	}
	if err != nil {
		return nil, err
	}
	s.container = client.NewContainerClient(container)
	return s, nil
}

// azureSetting drops the line break that a secret made from a file often ends in.
func azureSetting(name string) string { return strings.TrimSpace(os.Getenv("AZURE_STORAGE_" + name)) }

func azureByConnectionString(connection string, options *account.ClientOptions) (*account.Client, error) {
	if strings.EqualFold(strings.TrimRight(connection, ";"), "UseDevelopmentStorage=true") {
		connection = azuriteConnection
	}
	client, err := account.NewClientFromConnectionString(connection, options)
	if err != nil {
		return nil, remedy.Add(fmt.Errorf("AZURE_STORAGE_CONNECTION_STRING is not valid (%w)", oneLine(err.Error())),
			`copy it whole from "az storage account show-connection-string"`)
	}
	if !isEndpoint(client.URL()) {
		return nil, remedy.Add(errors.New("AZURE_STORAGE_CONNECTION_STRING leads to no valid URL"), "check its AccountName and BlobEndpoint")
	}
	return client, nil
}

func azureByAccount(ctx context.Context, options *account.ClientOptions) (_ *account.Client, _ *azureDelegation, err error) {
	name, key, token := azureSetting("ACCOUNT"), azureSetting("KEY"), strings.TrimPrefix(azureSetting("SAS_TOKEN"), "?")
	if name == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return nil, nil, remedy.Add(errors.New("no storage account is named"),
			"set AZURE_STORAGE_ACCOUNT to its name, which has only a-z and 0-9, or set AZURE_STORAGE_CONNECTION_STRING")
	}
	endpoint := cmp.Or(azureSetting("SERVICE_ENDPOINT"), "https://"+name+".blob.core.windows.net")
	if !isEndpoint(endpoint) || strings.Contains(endpoint, "?") {
		return nil, nil, remedy.Add(errors.New("AZURE_STORAGE_SERVICE_ENDPOINT is not valid"), "write it like https://account.blob.core.windows.net, with no credentials")
	}
	switch {
	case key != "":
		shared, err := account.NewSharedKeyCredential(name, key)
		if err != nil {
			return nil, nil, remedy.Add(errors.New("AZURE_STORAGE_KEY is not in base64"), `copy it whole from "az storage account keys list"`)
		}
		client, err := account.NewClientWithSharedKeyCredential(endpoint, shared, options)
		return client, nil, err
	case token != "":
		if !isEndpoint(endpoint + "?" + token) {
			return nil, nil, remedy.Add(errors.New("AZURE_STORAGE_SAS_TOKEN is not valid"), "put the whole token on one line")
		}
		client, err := account.NewClientWithNoCredential(endpoint+"?"+token, options)
		return client, nil, err
	case !strings.HasPrefix(endpoint, "https://"):
		return nil, nil, remedy.Add(errors.New("a Microsoft Entra identity cannot be used over plain HTTP"), "set AZURE_STORAGE_KEY, or use an https endpoint")
	}
	source, err := azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: azcore.ClientOptions{Transport: options.Transport}})
	if err != nil {
		return nil, nil, noAzureIdentity(err)
	}
	// The first token is fetched now, so that its time does not count against the first request.
	ctx, cancel := context.WithTimeout(ctx, credentialsTimeout)
	defer cancel()
	identity := &azureIdentity{source: source}
	if err := identity.prefetch(ctx); err != nil {
		return nil, nil, err
	}
	client, err := account.NewClient(endpoint, identity, options)
	return client, &azureDelegation{account: client}, err
}

func isEndpoint(text string) bool {
	at, err := url.Parse(text)
	return err == nil && (at.Scheme == "https" || at.Scheme == "http") && at.Host != "" && at.User == nil
}
