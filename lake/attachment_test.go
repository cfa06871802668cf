package lake

import (
	"encoding/json"
	"slices"
	"testing"
)

// This is how format 1 stores an attachment. Every later version must read it.
const storedAttachment = `{"delta_version":4,"origins":[{"name":"col-1","field_id":1},{"name":"day","partition":true}],` +
	`"shapes":[{"digest":"d","columns":[{"name":"col-1","type":{"kind":"BIGINT"}}],"names":{"1":"col-1"}}],` +
	`"files":[{"path":"/data/a.parquet","bytes":400,"modified":1767225600000000000,"partition":{"day":"2026-01-01"},"shape":"d",` +
	`"rows":6,"first_row":11,"vector":"uabc@1","deleted":"AAAAJNHTOWQBAAAAAAAAAAAAAAA6MAAAAQAAAAAAAQAQAAAAAwAEAI18yeU="}]}`

func TestStoredAttachmentIsRead(t *testing.T) {
	var attached Attachment
	check(t, json.Unmarshal([]byte(storedAttachment), &attached))
	if live := attached.Live().ToArray(); !slices.Equal(live, []uint64{11, 12, 13, 16}) {
		t.Errorf("the live rows are %v", live)
	}
	if again, err := json.Marshal(attached); err != nil || string(again) != storedAttachment {
		t.Errorf("it is written back as %s: %v", again, err)
	}
}
