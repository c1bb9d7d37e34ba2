package kinds_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/belay-run/belay/internal/manifest"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

const documentsFile = "testdata/documents.txtar"

func load(text string) (manifest.Bundle, error) {
	return manifest.Load([]string{"-"}, strings.NewReader(text), nil)
}

func TestEachDocumentGivesItsProblemsOrItsApps(t *testing.T) {
	archive, err := txtar.ParseFile(documentsFile)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(archive.Files); i += 2 {
		input, want := archive.Files[i], &archive.Files[i+1]
		t.Run(input.Name, func(t *testing.T) {
			var got strings.Builder
			bundle, err := load(string(input.Data))
			if err != nil {
				fmt.Fprintln(&got, err)
			}
			for _, warning := range bundle.Warnings {
				fmt.Fprintln(&got, "warning:", warning)
			}
			for _, secret := range bundle.Secrets {
				fmt.Fprintf(&got, "secret %s: %s\n", secret.Name, secret.Value)
			}
			for _, app := range bundle.Apps {
				fmt.Fprintf(&got, "app %s, %d instances\n%s",
					app.Name, app.GetInstances(), app.Spec.Stateful.GetSource())
			}
			if *update {
				want.Data = []byte(got.String())
			}
			if diff := cmp.Diff(string(want.Data), got.String()); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
	if *update {
		if err := os.WriteFile(documentsFile, txtar.Format(archive), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestQuantitiesAreReadAsKubernetesReadsThem(t *testing.T) {
	cluster := func(memory string) string {
		return "apiVersion: rabbitmq.com/v1beta1\nkind: RabbitmqCluster\nmetadata: {name: mq}\n" +
			"spec: {resources: {limits: {memory: " + memory + "}}}"
	}
	for text, want := range map[string]int64{
		"2Gi":           2 << 30,
		"1.5Gi":         3 << 29,
		".5Gi":          1 << 29,
		"2.Mi":          2 << 20,
		"2G":            2e9,
		"129M":          129e6,
		"129e6":         129e6,
		"12E+7":         12e7,
		"2000k":         2e6,
		"128974848":     128974848,
		"128974848001m": 128974849,
		"0":             0,
	} {
		bundle, err := load(cluster(text))
		if err != nil {
			t.Fatal(err)
		}
		if got := bundle.Apps[0].Spec.Memory; got != want {
			t.Errorf("%s is %d, want %d", text, got, want)
		}
	}
	for text, want := range map[string]string{
		"2gi":   "not a quantity",
		"2K":    "not a quantity",
		"-1Gi":  "not a quantity",
		"1e999": "not a quantity",
		"Gi":    "not a quantity",
		"8Ei":   "too large",
		"1e99":  "too large",
		"512":   "under a megabyte",
	} {
		if _, err := load(cluster(text)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives the error %v, want one with %q", text, err, want)
		}
	}
}
