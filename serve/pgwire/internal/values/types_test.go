package values

import (
	"testing"

	"tarn/internal/base/schema"
)

func TestEveryKindNamesATypeOfPostgres(t *testing.T) {
	for kind := range schema.KindCount {
		if byKind[kind] == nil {
			t.Errorf("%s has the unknown type %q", kind, kind.Traits().Postgres)
		}
	}
}
