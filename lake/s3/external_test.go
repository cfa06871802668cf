//go:build external

package s3_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"tarn/lake"
	"tarn/lake/s3"
	"tarn/loadgen/drive/process"
)

const identities = `{"identities":[{"name":"test","credentials":[{"accessKey":"test","secretKey":"test"}],"actions":["Admin","Read","Write","List"]}]}`

// startSeaweed runs SeaweedFS on loopback, with a bucket named "bucket".
func startSeaweed(t *testing.T) (s3.Settings, *awss3.Client) {
	program, err := exec.LookPath("weed")
	if err != nil {
		t.Fatalf("install seaweedfs from conda-forge, as make tools does: %v", err)
	}
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600))
	arguments := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0",
		"-s3", "-s3.config=s3.json", "-s3.port.iceberg=0", "-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	var addrs []string
	for _, flag := range []string{"s3.port", "s3.port.grpc", "master.port", "master.port.grpc", "volume.port", "volume.port.grpc", "filer.port", "filer.port.grpc"} {
		addr, err := process.FreeAddr()
		check(t, err)
		addrs, arguments = append(addrs, addr), append(arguments, "-"+flag+"="+strings.TrimPrefix(addr, "127.0.0.1:"))
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	check(t, err)
	server := exec.Command(program, arguments...)
	server.Dir, server.Env, server.Stderr = dir, []string{"HOME=" + dir}, log
	check(t, server.Start())
	t.Cleanup(func() {
		_, _, _ = server.Process.Kill(), server.Wait(), log.Close()
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("the end of SeaweedFS's log:\n%s", text[max(0, len(text)-2000):])
		}
	})
	settings := s3.Settings{Endpoint: "http://" + addrs[0], AccessKey: "test", SecretKey: "test"}
	admin := adminOf(settings)
	eventually(t, "SeaweedFS makes a bucket", func() bool {
		_, err := admin.CreateBucket(t.Context(), &awss3.CreateBucketInput{Bucket: aws.String("bucket")})
		return err == nil
	})
	return settings, admin
}

func TestExternalSuitesOnSeaweedFS(t *testing.T) {
	settings, admin := startSeaweed(t)
	place := func() lake.Opener {
		return s3.Lake{Settings: settings, URL: "s3://bucket/a lake/+%é/" + rand.Text(), CacheBytes: 64 << 20}.Open
	}
	runSuites(t, place)
	t.Run("a listing has many pages", func(t *testing.T) {
		storage := open(t, place())
		var want []string
		for i := range 1100 {
			want = append(want, fmt.Sprintf("%d/%04d", i/700, i))
			check(t, put(storage, want[i], nil))
		}
		expectNames(t, storage, "", want...)
	})
	t.Run("large objects", func(t *testing.T) {
		testLargeObjects(t, settings)
		large := s3.Lake{Settings: settings, URL: "s3://bucket/large"}
		large.PartBytes = leastPart
		if err := put(open(t, large.Open), "a", randomBytes(leastPart+1)); !errors.Is(err, fs.ErrExist) {
			t.Errorf("a taken name gave %v", err)
		}
	})
	t.Run("a bucket with Object Lock holds a lake", func(t *testing.T) {
		bucket := aws.String("locked")
		_, err := admin.CreateBucket(t.Context(), &awss3.CreateBucketInput{Bucket: bucket, ObjectLockEnabledForBucket: aws.Bool(true)})
		check(t, err)
		retention := &types.DefaultRetention{Mode: types.ObjectLockRetentionModeCompliance, Days: aws.Int32(1)}
		_, err = admin.PutObjectLockConfiguration(t.Context(), &awss3.PutObjectLockConfigurationInput{
			Bucket: bucket,
			ObjectLockConfiguration: &types.ObjectLockConfiguration{
				ObjectLockEnabled: types.ObjectLockEnabledEnabled, Rule: &types.ObjectLockRule{DefaultRetention: retention},
			},
		})
		check(t, err)
		locked := func() lake.Opener {
			return s3.Lake{Settings: settings, URL: "s3://locked/" + rand.Text(), CacheBytes: 64 << 20}.Open
		}
		suite["an object is replaced"](t, locked())
		suite["a removed object is gone"](t, locked())
		serverSuite["all is rebuilt from the lake and the log"](t, locked)
	})
	t.Run("a wrong key is named", func(t *testing.T) {
		wrong := s3.Lake{Settings: settings, URL: "s3://bucket/l"}
		wrong.SecretKey = "wrong"
		_, err := wrong.Open(t.TempDir(), new(atomic.Int64))
		expectError(t, err, "refuses these credentials")
	})
}
