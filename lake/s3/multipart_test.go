package s3_test

import (
	"errors"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

	"tarn/internal/testkit/s3test"
	"tarn/lake/s3"
)

// leastPart is S3's.
const leastPart = 5 << 20

func adminOf(settings s3.Settings) *awss3.Client {
	return awss3.New(awss3.Options{
		BaseEndpoint: &settings.Endpoint, Region: "us-east-1", Retryer: aws.NopRetryer{},
		Credentials: credentials.NewStaticCredentialsProvider(settings.AccessKey, settings.SecretKey, ""),
	})
}

func expectUploads(t *testing.T, settings s3.Settings, want ...string) {
	t.Helper()
	list, err := adminOf(settings).ListMultipartUploads(t.Context(), &awss3.ListMultipartUploadsInput{Bucket: aws.String(s3test.Bucket)})
	check(t, err)
	var got []string
	for _, upload := range list.Uploads {
		got = append(got, *upload.Key)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		t.Fatalf("the unfinished uploads are %v, want %v", got, want)
	}
}

func testLargeObjects(t *testing.T, settings s3.Settings) {
	settings.PartBytes = leastPart
	opener := s3.Lake{Settings: settings, URL: "s3://bucket/large"}.Open
	for name, size := range map[string]int{"a": leastPart + 1, "b": 2 * leastPart} {
		content := randomBytes(size)
		check(t, put(open(t, opener), name, content))
		expectContent(t, open(t, opener), name, content)
	}
	expectUploads(t, settings)

	for _, key := range []string{"large/tables/1/f.parquet", "large/theirs", "larger/tables/1/f.parquet"} {
		_, err := adminOf(settings).CreateMultipartUpload(t.Context(), &awss3.CreateMultipartUploadInput{Bucket: aws.String(s3test.Bucket), Key: &key})
		check(t, err)
	}
	writer, _ := openLake(t, opener)
	expectUploads(t, settings, "large/tables/1/f.parquet", "large/theirs", "larger/tables/1/f.parquet")
	installAndCollect(t, writer, 1)
	expectUploads(t, settings, "large/theirs", "larger/tables/1/f.parquet")
}

func TestLargeObjectsGoInPartsAndAbandonedOnesAreCleared(t *testing.T) {
	testLargeObjects(t, s3test.Start(t).Settings())
}

func when(matches func(*http.Request) bool, fault s3test.Fault) s3test.Fault {
	return func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if matches(r) {
			fault(w, r, store)
		} else {
			store.ServeHTTP(w, r)
		}
	}
}

func TestAnUploadInPartsIsWholeOrLeavesNothing(t *testing.T) {
	server := s3test.Start(t)
	place, content := server.Lake("l"), randomBytes(leastPart+1)
	place.PartBytes, place.CacheBytes = leastPart, 0
	storage := open(t, place.Open)

	server.Inject(when(func(r *http.Request) bool { return r.URL.Query().Get("partNumber") == "2" }, s3test.Refuse(400, "BadDigest")))
	expectError(t, put(storage, "a", content), "BadDigest")
	expectUploads(t, place.Settings)
	if _, err := storage.Open("a"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("half an object gave %v", err)
	}

	server.Inject(when(func(r *http.Request) bool { return r.Method == "POST" && r.URL.Query().Has("uploadId") }, s3test.LoseAnswer))
	check(t, put(storage, "a", content))
	expectContent(t, storage, "a", content)
}

func TestAPolicyThatForbidsSweepingFailsNoRound(t *testing.T) {
	server := s3test.Start(t)
	asked := make(chan struct{}, 10)
	server.Inject(when(func(r *http.Request) bool { return strings.Contains(r.URL.RawQuery, "uploads") }, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		asked <- struct{}{}
		s3test.Refuse(403, "AccessDenied")(w, r, store)
	}))
	writer, _ := openLake(t, server.Lake("l").Open)
	installAndCollect(t, writer, 1)
	installAndCollect(t, writer, 2)
	if len(asked) != 1 {
		t.Errorf("the store was asked %d times", len(asked))
	}
}
