//go:build external

package examples

import (
	"os/exec"
	"testing"
)

func need(t *testing.T, program string) {
	if _, err := exec.LookPath(program); err != nil {
		t.Fatalf("install %s: %v", program, err)
	}
}

func TestExternalPython(t *testing.T) {
	need(t, "python3")
	tryExample(t, sentences, "python3", "orders.py")
}

func TestExternalJavaScript(t *testing.T) {
	need(t, "node")
	tryExample(t, sentences, "node", "orders.mjs")
}

func TestExternalCurl(t *testing.T) {
	need(t, "curl")
	const reads = `[{"id":2,"customer":"Grace","cents":300}]
[{"id":3,"customer":"Ada","cents":800},null]
[{"customer":"Ada","cents":2050}]
`
	tryExample(t, printed{
		fresh:     `{"rows":3,"commit":2,"duplicate":false,"mark":1}` + "\n" + reads,
		duplicate: `{"rows":0,"commit":2,"duplicate":true,"mark":1}` + "\n" + reads,
	}, "sh", "orders.sh")
}
