package loadgen

import (
	"testing"
	"time"
)

func TestStaleLookupIsHeldToItsBound(t *testing.T) {
	for age, allowed := range map[time.Duration]bool{staleBound / 2: true, 2 * staleBound: false} {
		m, noted, sentAt := newModel(1, 1), &acknowledgements{}, now().add(time.Hour)
		writer := &notingProbe{&upsertProbe{model: m, rows: make([]row, 1)}, noted}
		writer.next(&request{})
		if err := writer.check(&answer{body: []byte(`{"rows":1,"commit":2,"duplicate":false}`)}, 0, sentAt.add(-age)); err != nil {
			t.Fatal(err)
		}
		reader := newStaleLookupProbe(m, noted).(*staleLookupProbe)
		reader.next(&request{})
		if reader.check(&answer{body: row{0, 2}.appendAnswer(nil)}, sentAt, sentAt) == nil {
			t.Error("a row that was never written passes")
		}
		if err := reader.check(&answer{body: row{}.appendAnswer(nil)}, sentAt, sentAt); err != nil {
			t.Fatal(err)
		}
		if err := reader.audit(); (err == nil) != allowed {
			t.Errorf("a row that is out of date for %s gives %v", age, err)
		}
	}
}
