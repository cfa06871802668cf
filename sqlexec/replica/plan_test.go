package replica

import "testing"

func TestPlansShowNoPathHoweverItIsSpelled(t *testing.T) {
	r := &Replica{private: privateText(`/srv/a "é" (b)/lake`, []string{"/in/", "/"})}
	for plan, want := range map[string]string{
		`/srv/a "é" (b)/lake/tables/1/A.parquet, /in/t/b.parquet`: "…, …t/b.parquet",
		`"/srv/a \"\u00e9\" (b)/lake/tables/1/A.parquet"`:         `"…"`,
		"error('" + unreadableToken + "'), 1 / 2":                 "error('…'), 1 / 2",
	} {
		if got := r.ForUsers(plan); got != want {
			t.Errorf("%s gives %s, want %s", plan, got, want)
		}
	}
}
