package iceberg

import (
	"bytes"
	"compress/gzip"
	"strings"
	"testing"
)

func TestTheNewestMetadataIsChosenByItsVersion(t *testing.T) {
	const a, b = "-0c9f4a52-7d1e-4b6a-9a3c-5e2f8d7b1a60.metadata.json", "-1c9f4a52-7d1e-4b6a-9a3c-5e2f8d7b1a60.metadata.json"
	// A writer's temporary file has only a UUID for its name, which may start with digits.
	const temporary = "12345678-7d1e-4b6a-9a3c-5e2f8d7b1a60.metadata.json"
	for _, c := range []struct {
		names []string
		want  string
	}{
		{[]string{"v10.gz.metadata.json", "v9.metadata.json", "v11.metadata.json.tmp", temporary}, "v10.gz.metadata.json"},
		{[]string{"00000" + a, "00001" + a, "00001" + b, "00002" + b}, "00002" + b},
		{[]string{"00001" + a, "00001" + b}, ""},
		{[]string{"00000" + a, "00001" + a, "00000" + b}, ""},
		{[]string{"00000" + a, "v2.metadata.json", "v3.metadata.json"}, ""},
		{[]string{temporary}, ""},
	} {
		if got, err := Newest(c.names); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%v: got %q, %v", c.names, got, err)
		}
	}
}

func TestPackedMetadataIsRead(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(`{"format-version":1,"location":"/t/","last-updated-ms":1,"last-column-id":1,"partition-spec":[],
		"schema":{"type":"struct","fields":[{"id":1,"name":"id","required":false,"type":"long"}]}}`))
	_ = packer.Close()
	if metadata, err := ParseMetadata("m", packed.Bytes()); err != nil || metadata.Location() != "/t" {
		t.Errorf("got %v", err)
	}
	if _, err := ParseMetadata("m", packed.Bytes()[:30]); err == nil || !strings.HasPrefix(err.Error(), "read m ") {
		t.Errorf("a cut file gave %v", err)
	}
}

func TestABadCatalogURLIsRefusedWithoutItsSecret(t *testing.T) {
	for _, url := range []string{"", "user:hush@host", "host?tokn=hush", "host?token=hush%", "host?token=a#hush",
		"host?oauth2-server-uri=hush", "host:hush"} {
		if _, err := OpenCatalog("iceberg+https://" + url); err == nil || strings.Contains(err.Error(), "hush") {
			t.Errorf("%q gave %v", url, err)
		}
	}
}
