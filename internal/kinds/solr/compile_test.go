package solr_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/solr"
	"github.com/belay-run/belay/internal/manifest"
)

var update = flag.Bool("update", false, "rewrite the expected results in testdata")

func compile(t *testing.T, text string) []*model.Manifest {
	t.Helper()
	bundle, err := manifest.Load([]string{"-"},
		strings.NewReader("apiVersion: solr.apache.org/v1beta1\nkind: SolrCloud\n"+text), nil)
	if err != nil {
		t.Fatal(err)
	}
	return bundle.Apps
}

func cloud(t *testing.T, spec string) *model.Manifest {
	t.Helper()
	apps := compile(t, "metadata: {name: search}\nspec: {"+spec+"}")
	return apps[slices.IndexFunc(apps, func(m *model.Manifest) bool { return m.Name == "search" })]
}

func TestCompiledSpecsStayTheSame(t *testing.T) {
	const file = "testdata/compiled.txtar"
	archive, err := txtar.ParseFile(file)
	if err != nil {
		t.Fatal(err)
	}
	for i := 0; i < len(archive.Files); i += 2 {
		input, want := archive.Files[i], &archive.Files[i+1]
		var got []byte
		for _, m := range compile(t, string(input.Data)) {
			got = fmt.Appendf(got, "%s# generated: %s\n", manifest.Format(m), m.GeneratedSecrets)
		}
		if *update {
			want.Data = got
		}
		if diff := cmp.Diff(string(want.Data), string(got)); diff != "" {
			t.Errorf("%s compiles to another spec, which would restart the clouds that run it:\n%s", input.Name, diff)
		}
	}
	if *update {
		if err := os.WriteFile(file, txtar.Format(archive), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAddressabilityDecidesNamesAndRoutes(t *testing.T) {
	const (
		common, node = "default-search-solrcloud.", "default-search-solrcloud-0."
		direct       = "headless search-0.search.internal"
		proxied      = "member " + node + "nodes.search.internal"
	)
	for _, c := range []struct {
		external, advertised string
		routes               []string
	}{
		{"method: Ingress", proxied, []string{common + "a.test", node + "a.test"}},
		{"method: Ingress, useExternalAddress: true",
			"member " + node + "a.test", []string{common + "a.test", node + "a.test"}},
		{"method: Ingress, additionalDomainNames: [b.test, a.test]",
			proxied, []string{common + "a.test", common + "b.test", node + "a.test", node + "b.test"}},
		{"method: Ingress, hideCommon: true", proxied, []string{node + "a.test"}},
		{"method: Ingress, hideNodes: true, useExternalAddress: true", direct, []string{common + "a.test"}},
		{"method: Ingress, hideNodes: true, hideCommon: true", direct, nil},
		{"method: ExternalDNS", direct, nil},
		{"method: ExternalDNS, useExternalAddress: true", "headless search-solrcloud-0.default.a.test", nil},
	} {
		m := cloud(t, "solrAddressability: {external: {domainName: a.test, "+c.external+"}}")
		var routes []string
		for _, route := range slices.Concat(m.Routes, m.Spec.MemberRoutes(m.Name, 1)) {
			routes = append(routes, route.Host)
		}
		e := m.Spec.Advertised(m.Name, 0)
		if e.Kind.Word()+" "+e.Name != c.advertised || !slices.Equal(routes, c.routes) {
			t.Errorf("%s: advertises %v and routes %v, want %s and %v", c.external, e, routes, c.advertised, c.routes)
		}
	}
}

func TestWhatRestartsNodes(t *testing.T) {
	ingress := func(more string) string { return "solrAddressability: {external: {method: Ingress, " + more + "}}" }
	for _, c := range []struct {
		before, after string
		restarts      bool
	}{
		{"", "replicas: 5", false},
		{"", "solrSecurity: {authenticationType: Basic}", false},
		{"", "dataStorage: {persistent: {}}", false},
		{"", "scaling: {vacatePodsOnScaleDown: false, populatePodsOnScaleUp: false}", false},
		{"", "updateStrategy: {managed: {maxPodsUnavailable: 2}}", false},
		{"", "zookeeperRef: {provided: {config: {tickTime: 500}}}", false},
		{"", ingress("domainName: a.test, hideNodes: true"), false},
		{ingress("domainName: a.test"), ingress("domainName: b.test, hideCommon: true"), false},
		{ingress("domainName: a.test, useExternalAddress: true"),
			ingress("domainName: a.test, useExternalAddress: true, additionalDomainNames: [b.test]"), false},
		{"solrModules: [ltr, sql]", "solrModules: [sql, ltr]", false},
		{"", "solrJavaMem: -Xmx3g", true},
		{"", "solrOpts: -Da=b", true},
		{"", "solrGCTune: -XX:+UseZGC", true},
		{"", "solrModules: [ltr]", true},
		{"", "solrLogLevel: WARN", true},
		{"", "zookeeperRef: {provided: {chroot: /a}}", true},
		{"", "zookeeperRef: {connectionInfo: {internalConnectionString: zk}}", true},
		{"", ingress("domainName: a.test"), true},
		{ingress("domainName: a.test, useExternalAddress: true"),
			ingress("domainName: b.test, useExternalAddress: true"), true},
	} {
		if got := model.NeedsRestart(cloud(t, c.before).Spec, cloud(t, c.after).Spec); got != c.restarts {
			t.Errorf("from {%s} to {%s}: a restart is %t", c.before, c.after, got)
		}
	}
}

func TestABudgetIsACountOrAPercentage(t *testing.T) {
	for budget, want := range map[solr.Budget]int{"1": 1, "12": 12, "0": 10, "-1": 10, "25%": 2, "5%": 1, "100%": 10} {
		if got := budget.Of(10); got != want || budget.Check() != nil {
			t.Errorf("%s is %d, with the error %v; want %d", budget, got, budget.Check(), want)
		}
	}
	for _, budget := range []solr.Budget{"", "%", "-5%", "1.5", "half", "99999999999"} {
		if budget.Check() == nil {
			t.Errorf("%q is accepted", budget)
		}
	}
}

func TestDataIsRemovedOnlyIfTheManifestAsks(t *testing.T) {
	for storage, removes := range map[string]bool{
		"":                              false,
		"dataStorage: {}":               false,
		"dataStorage: {persistent: {}}": false,
		"dataStorage: {ephemeral: {}}":  true,
	} {
		for _, app := range compile(t, "metadata: {name: search}\nspec: {"+storage+"}") {
			if app.Spec.Stateful.RemoveVolumes != removes {
				t.Errorf("with {%s}, %s removes its volumes: %t", storage, app.Name, !removes)
			}
		}
	}
}
