package s3

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// defaultPartBytes is above the size of nearly every file of a lake, since one PUT leaves nothing behind when it fails.
const defaultPartBytes = 256 << 20

// maxParts is S3's limit.
const maxParts = 10_000

// putInParts is putIfAbsent for an object of any size.
func (c *client) putInParts(ctx context.Context, at Address, content *io.SectionReader, mark string) (err error) {
	begun, err := c.api.CreateMultipartUpload(ctx, &awss3.CreateMultipartUploadInput{
		Bucket: &at.Bucket, Key: &at.Key, Metadata: map[string]string{uploadMark: mark},
	})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = c.abort(ctx, at, begun.UploadId) // What this leaves is swept later.
		}
	}()
	var parts []types.CompletedPart
	partBytes := max(c.partBytes, content.Size()/maxParts+1)
	for offset := int64(0); offset < content.Size(); offset += partBytes {
		size, digest := min(partBytes, content.Size()-offset), md5.New()
		if _, err := io.Copy(digest, io.NewSectionReader(content, offset, size)); err != nil {
			return err
		}
		number := aws.Int32(int32(len(parts) + 1))
		stored, err := c.api.UploadPart(ctx, &awss3.UploadPartInput{
			Bucket: &at.Bucket, Key: &at.Key, UploadId: begun.UploadId, PartNumber: number,
			Body: io.NewSectionReader(content, offset, size), ContentLength: &size,
			ContentMD5: aws.String(base64.StdEncoding.EncodeToString(digest.Sum(nil))),
		})
		if err != nil {
			return err
		}
		parts = append(parts, types.CompletedPart{PartNumber: number, ETag: stored.ETag})
	}
	_, err = c.api.CompleteMultipartUpload(ctx, &awss3.CompleteMultipartUploadInput{
		Bucket: &at.Bucket, Key: &at.Key, UploadId: begun.UploadId, IfNoneMatch: aws.String("*"),
		MultipartUpload: &types.CompletedMultipartUpload{Parts: parts},
	})
	return err
}

func (c *client) abort(ctx context.Context, at Address, upload *string) error {
	_, err := c.api.AbortMultipartUpload(ctx, &awss3.AbortMultipartUploadInput{Bucket: &at.Bucket, Key: &at.Key, UploadId: upload})
	return err
}

// Sweep makes storage a lake.SweptStorage.
func (s *storage) Sweep(isAbandoned func(name string) bool) (failures error) {
	prefix := s.root.prefix()
	pages := awss3.NewListMultipartUploadsPaginator(s.client.api, &awss3.ListMultipartUploadsInput{Bucket: &s.root.Bucket, Prefix: &prefix})
	for pages.HasMorePages() {
		page, err := pages.NextPage(s.ctx)
		if err != nil {
			return errors.Join(failures, s.unlessRefused(err))
		}
		for _, upload := range page.Uploads {
			if name, isUnder := strings.CutPrefix(aws.ToString(upload.Key), prefix); isUnder && isAbandoned(name) {
				failures = errors.Join(failures, s.unlessRefused(s.client.abort(s.ctx, s.root.Join(name), upload.UploadId)))
			}
		}
	}
	return failures
}

// unlessRefused passes over an upload that has gone, and a store or a policy that does not let tarn sweep.
func (s *storage) unlessRefused(err error) error {
	if status := statusOf(err); err == nil || status == http.StatusNotFound || status == http.StatusForbidden || status == http.StatusNotImplemented {
		return nil
	}
	return fmt.Errorf("clear the abandoned uploads of %s: %w", s.root, err)
}
