package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blockblob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"

	"github.com/tfcache/tfcache/internal/remedy"
)

// azureBlockSize is the buffer of an upload that cannot go in one request.
const azureBlockSize = 4 << 20

// azureService is a container of Azure Blob Storage. A blob's version is its ETag.
type azureService struct {
	name      string
	container *container.Client
	// delegation signs for a Microsoft Entra identity. It is nil with a key or a SAS token.
	delegation *azureDelegation
}

// valueOf reads one of the library's optional fields.
func valueOf[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}

// azureVersion drops an ETag's quotes, which headers have and listings lack.
func azureVersion(tag *azcore.ETag) string { return strings.Trim(string(valueOf(tag)), `"`) }

func (s *azureService) probe(ctx context.Context, prefix string) error {
	_, err := s.container.NewListBlobsFlatPager(&container.ListBlobsFlatOptions{Prefix: &prefix, MaxResults: new(int32(1))}).NextPage(ctx)
	return err
}

func (s *azureService) get(ctx context.Context, name string) (io.ReadCloser, Info, error) {
	reply, err := s.container.NewBlobClient(name).DownloadStream(ctx, nil)
	return reply.Body, Info{Size: valueOf(reply.ContentLength), Modified: valueOf(reply.LastModified), Version: azureVersion(reply.ETag)}, err
}

func (s *azureService) stat(ctx context.Context, name string) (Info, error) {
	reply, err := s.container.NewBlobClient(name).GetProperties(ctx, nil)
	return Info{Size: valueOf(reply.ContentLength), Modified: valueOf(reply.LastModified), Version: azureVersion(reply.ETag)}, err
}

func (s *azureService) put(ctx context.Context, name string, content io.Reader, size int64, only condition) (string, error) {
	expected := &blob.ModifiedAccessConditions{}
	if only.absent {
		expected.IfNoneMatch = new(azcore.ETagAny)
	} else if only.version != "" {
		expected.IfMatch = new(azcore.ETag(`"` + only.version + `"`))
	}
	conditions, headers := &blob.AccessConditions{ModifiedAccessConditions: expected}, &blob.HTTPHeaders{BlobContentType: new(contentTypeOf(name))}
	target := s.container.NewBlockBlobClient(name)
	if at, ok := content.(io.ReaderAt); ok && size <= blockblob.MaxStageBlockBytes {
		reply, err := target.Upload(ctx, streaming.NopCloser(io.NewSectionReader(at, 0, size)), &blockblob.UploadOptions{AccessConditions: conditions, HTTPHeaders: headers})
		if bloberror.HasCode(err, bloberror.BlobNotFound) {
			err = ErrConflict // the version that was expected has been deleted
		}
		return azureVersion(reply.ETag), err
	}
	reply, err := target.UploadStream(ctx, exactly(content, size), &blockblob.UploadStreamOptions{BlockSize: azureBlockSize, AccessConditions: conditions, HTTPHeaders: headers})
	return azureVersion(reply.ETag), err
}

func (s *azureService) delete(ctx context.Context, name string) error {
	_, err := s.container.NewBlobClient(name).Delete(ctx, nil)
	return err
}

func (s *azureService) list(ctx context.Context, prefix string) iter.Seq2[Info, error] {
	return func(yield func(Info, error) bool) {
		options := &container.ListBlobsFlatOptions{Prefix: &prefix, Include: container.ListBlobsInclude{Metadata: true}}
		for pages := s.container.NewListBlobsFlatPager(options); pages.More(); {
			page, err := pages.NextPage(ctx)
			if err != nil {
				yield(Info{}, err)
				return
			}
			for _, item := range valueOf(page.Segment).BlobItems {
				// An account with a hierarchical namespace lists its folders too.
				if valueOf(item.Metadata["hdi_isfolder"]) == "true" {
					continue
				}
				has := valueOf(item.Properties)
				if !yield(Info{Key: valueOf(item.Name), Size: valueOf(has.ContentLength), Modified: valueOf(has.LastModified), Version: azureVersion(has.ETag)}, nil) {
					return
				}
			}
		}
	}
}

func (s *azureService) sign(ctx context.Context, name string, until time.Time) (string, error) {
	target, read := s.container.NewBlobClient(name), sas.BlobPermissions{Read: true}
	if s.delegation == nil {
		signed, err := target.GetSASURL(read, until, nil)
		if errors.Is(err, bloberror.MissingSharedKeyCredential) {
			err = remedy.Add(errors.New("a SAS token cannot sign"), "use the account's key, or a Microsoft Entra identity")
		}
		return signed, err
	}
	key, err := s.delegation.keyUntil(ctx, until)
	if err != nil {
		return "", err
	}
	query, err := sas.BlobSignatureValues{
		Protocol: sas.ProtocolHTTPS, ContainerName: s.name, BlobName: name, Permissions: read.String(), ExpiryTime: until.UTC(),
	}.SignWithUserDelegation(key)
	return target.URL() + "?" + query.Encode(), err
}

func (s *azureService) explain(err error) error {
	status, cause := 0, oneLine(err.Error())
	if reply, ok := errors.AsType[*azcore.ResponseError](err); ok {
		status = reply.StatusCode
		cause = oneLine(fmt.Sprint("status ", status, ": ", cmp.Or(reply.ErrorCode, http.StatusText(status))))
	}
	switch {
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return fs.ErrNotExist
	case bloberror.HasCode(err, bloberror.ContainerNotFound):
		return remedy.Add(fmt.Errorf("the container %q does not exist", s.name), "create it, or check its name and the storage account's")
	case bloberror.HasCode(err, bloberror.ConditionNotMet, bloberror.BlobAlreadyExists), errors.Is(err, ErrConflict):
		return ErrConflict
	case (status == http.StatusForbidden || status == http.StatusUnauthorized) && s.delegation != nil:
		return remedy.Add(cause, "give the identity the role Storage Blob Data Contributor, and check the account's network rules")
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		return remedy.Add(cause, "check the account's name and network rules, and that its key or SAS token may list, read, write and delete here")
	case isOutage(status):
		return fmt.Errorf("%w: %w", ErrUnavailable, cause)
	default:
		return cause
	}
}
