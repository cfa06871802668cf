package s3

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"tarn/internal/base/wait"
	"tarn/lake"
)

// fileOf keeps the fraction of a second out of the stamp, since a listing may have it and a HEAD has not.
func fileOf(at Address, bytes *int64, modified *time.Time, etag *string) *lake.AttachedFile {
	written := aws.ToTime(modified)
	stamp := lake.Stamp{Bytes: aws.ToInt64(bytes), Modified: written.Unix() * 1e9, ETag: aws.ToString(etag)}
	return &lake.AttachedFile{Path: at.String(), Stamp: stamp, Written: written}
}

// list returns every object under a prefix, at any depth.
func (c *client) list(ctx context.Context, under Address) (files []*lake.AttachedFile, err error) {
	prefix := under.prefix()
	request := &awss3.ListObjectsV2Input{Bucket: &under.Bucket, Prefix: &prefix}
	for {
		page, err := c.api.ListObjectsV2(ctx, request)
		if err != nil {
			return nil, fmt.Errorf("list %s: %w", under, explain(err))
		}
		for _, object := range page.Contents {
			// Consoles make a folder as an empty object whose key ends in a slash.
			if key := aws.ToString(object.Key); !strings.HasSuffix(key, "/") {
				at := under.Join(strings.TrimPrefix(key, prefix))
				files = append(files, fileOf(at, object.Size, object.LastModified, object.ETag))
			}
		}
		if !aws.ToBool(page.IsTruncated) {
			return files, nil
		}
		if next := aws.ToString(page.NextContinuationToken); next == "" || next == aws.ToString(request.ContinuationToken) {
			return nil, fmt.Errorf("list %s: the store cut the listing short and gave no way to go on", under)
		}
		request.ContinuationToken = page.NextContinuationToken
	}
}

// download writes an object into an empty file. It fails with fs.ErrNotExist if the object is absent,
// or has another ETag than one that is given.
func (c *client) download(ctx context.Context, from Address, etag string, file *os.File) error {
	// The SDK's retries end with the headers, so a body that breaks off is asked for again here.
	for attempt := 1; ; attempt++ {
		response, err := c.api.GetObject(ctx, &awss3.GetObjectInput{Bucket: &from.Bucket, Key: &from.Key})
		if err != nil {
			return explain(err)
		}
		// Some stores quote an ETag in one place and not in another.
		if etag = cmp.Or(etag, aws.ToString(response.ETag)); strings.Trim(etag, `"`) != strings.Trim(aws.ToString(response.ETag), `"`) {
			_ = response.Body.Close()
			return fs.ErrNotExist
		}
		_, err = io.Copy(io.NewOffsetWriter(file, 0), response.Body)
		_ = response.Body.Close()
		if local := (*fs.PathError)(nil); err == nil || errors.As(err, &local) || attempt >= c.retryer.MaxAttempts() {
			return err
		}
		pause, _ := c.retryer.RetryDelay(attempt, err)
		if wait.For(ctx, pause) != nil {
			return ctx.Err()
		}
	}
}

// uploadMark is the metadata by which an upload knows its own object.
const uploadMark = "tarn-upload"

// putRequest makes every PUT. A bucket with Object Lock refuses one that has no checksum, and the SDK
// adds none here. Content-MD5 is the one that other makers' stores know too.
func putRequest(at Address, content *io.SectionReader, digest []byte) *awss3.PutObjectInput {
	return &awss3.PutObjectInput{
		Bucket: &at.Bucket, Key: &at.Key, Body: content, ContentLength: aws.Int64(content.Size()),
		ContentMD5: aws.String(base64.StdEncoding.EncodeToString(digest)),
	}
}

func smallPutRequest(at Address, content []byte) *awss3.PutObjectInput {
	digest := md5.Sum(content)
	return putRequest(at, io.NewSectionReader(bytes.NewReader(content), 0, int64(len(content))), digest[:])
}

// putIfAbsent gets 412 if the name is taken.
func (c *client) putIfAbsent(ctx context.Context, request *awss3.PutObjectInput, mark string) error {
	request.IfNoneMatch, request.Metadata = aws.String("*"), map[string]string{uploadMark: mark}
	_, err := c.api.PutObject(ctx, request)
	return err
}

func (c *client) replace(ctx context.Context, at Address, content []byte) error {
	_, err := c.api.PutObject(ctx, smallPutRequest(at, content))
	return explain(err)
}

// create stores an object, or fails with fs.ErrExist if another has the name.
func (c *client) create(ctx context.Context, at Address, content *io.SectionReader, digest []byte) (err error) {
	mark := rand.Text()
	if content.Size() > c.partBytes {
		err = c.putInParts(ctx, at, content, mark)
	} else {
		err = c.putIfAbsent(ctx, putRequest(at, content, digest), mark)
	}
	if err == nil {
		return nil
	}
	// An attempt whose answer was lost may have stored the object, and then the next one gets 412.
	found, headErr := c.api.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &at.Bucket, Key: &at.Key})
	switch {
	case headErr != nil:
		return explain(err)
	case found.Metadata[uploadMark] != mark:
		return fs.ErrExist
	}
	return nil
}

func (c *client) remove(ctx context.Context, at Address) error {
	_, err := c.api.DeleteObject(ctx, &awss3.DeleteObjectInput{Bucket: &at.Bucket, Key: &at.Key})
	if err = explain(err); err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("remove %s: %w", at, err)
}

// probe refuses a store that would let a second writer replace a manifest, or that drops the mark
// of an upload.
func (c *client) probe(ctx context.Context, under Address) (err error) {
	at, mark := under.Join("probe-"+rand.Text()), rand.Text()
	put := func() error { return c.putIfAbsent(ctx, smallPutRequest(at, []byte("tarn")), mark) }
	unfit := func(lack string) error {
		return fmt.Errorf("the store of %s %s, so it cannot hold a lake safely; upgrade it or use another", under, lack)
	}
	if err = put(); err == nil || statusOf(err) == http.StatusPreconditionFailed {
		defer func() { err = errors.Join(err, c.remove(ctx, at)) }()
		err = put()
	}
	if status := statusOf(err); err == nil || status == http.StatusNotImplemented {
		return unfit("has no conditional writes (If-None-Match)")
	} else if status != http.StatusPreconditionFailed {
		return fmt.Errorf("write to %s: %w", under, explain(err))
	}
	found, err := c.api.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &at.Bucket, Key: &at.Key})
	if err != nil {
		return fmt.Errorf("read %s: %w", at, explain(err))
	} else if found.Metadata[uploadMark] != mark {
		return unfit("does not keep an object's metadata")
	}
	return nil
}
