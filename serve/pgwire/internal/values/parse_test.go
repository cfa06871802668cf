package values

import (
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
)

func TestAShortNumberStaysShort(t *testing.T) {
	wire, _ := Find(pgtype.NumericOID)
	for text, want := range map[string]string{"1.5e3": "1500", "1e999": "1e999", "-0.0120e-300": "-12e-303", "0e999": "0e1000"} {
		if got, err := Decode(wire, false, []byte(text)); err != nil || fmt.Sprint(got) != want {
			t.Errorf("%s gave %v, %v; want %s", text, got, err, want)
		}
	}
}
