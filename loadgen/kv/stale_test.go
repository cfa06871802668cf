package kv

import (
	"testing"
	"time"

	"tarn/loadgen/drive"
)

func TestStaleLookupIsHeldToItsBound(t *testing.T) {
	for age, allowed := range map[time.Duration]bool{StaleBound / 2: true, 2 * StaleBound: false} {
		m, sentAt := NewModel(1, 1), drive.Now().Add(time.Hour)
		m.NoteWrites()
		writer := Upsert(1)(m)
		writer.Next(&drive.Request{})
		acknowledgement := []byte(`{"rows":1,"commit":2,"duplicate":false}`)
		if err := writer.Check(&drive.Answer{Body: acknowledgement, AnsweredAt: sentAt.Add(-age)}); err != nil {
			t.Fatal(err)
		}
		reader := StaleLookup(m).(*staleLookupProbe)
		reader.Next(&drive.Request{})
		if reader.Check(&drive.Answer{Body: Row{0, 2}.AppendAnswer(nil), SentAt: sentAt}) == nil {
			t.Error("a row that was never written passes")
		}
		if err := reader.Check(&drive.Answer{Body: Row{}.AppendAnswer(nil), SentAt: sentAt}); err != nil {
			t.Fatal(err)
		}
		if err := reader.Audit(); (err == nil) != allowed {
			t.Errorf("a row that is out of date for %s gives %v", age, err)
		}
	}
}
