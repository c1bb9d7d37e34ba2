package translate

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/diego"
)

const (
	action = `{run_action {path: "a" user: "u"}}`
	step   = `{run {args: "a" user: "u"}}`
)

func parse[M proto.Message](t testing.TB, m M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	return m
}

func lrp(t testing.TB, text string) *diego.DesiredLRP {
	t.Helper()
	d := &diego.DesiredLRP{ProcessGuid: "web", RootFs: "preloaded:linux"}
	proto.Merge(d, parse(t, &diego.DesiredLRP{}, text))
	return d
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("%.200s (-want +got):\n%s", what, diff)
	}
}

func TestActionsBecomeSteps(t *testing.T) {
	for _, c := range [][2]string{
		{
			`action {run_action {path: "a" args: "${PORT}" dir: "d" user: "u"
				suppress_log_output: true resource_limits {nofile: 0} env {name: "A" value: "${PORT}"}}}`,
			`main {run {args: ["a", "${PORT}"] dir: "d" user: "u"
				quiet: true max_open_files: 0 env {key: "A" value: "$${PORT}"}}}`,
		},
		{
			`action {download_action {artifact: "n" from: "f" to: "t" cache_key: "k" user: "u"
				checksum_algorithm: "MD5" checksum_value: '"AB"'}}`,
			`main {download {name: "n" url: "f" to: "t" cache_key: "k" user: "u" checksum_algorithm: "md5"
				checksum: "ab"}}`,
		},
		{`action {upload_action {artifact: "n" from: "f" to: "t" user: "u"}}`,
			`main {upload {name: "n" from: "f" url: "t" user: "u"}}`},
		{`action {timeout_action {timeout_ms: 2000 action ` + action + `}}`,
			`main {timeout {timeout {seconds: 2} step ` + step + `}}`},
		{`action {timeout_action {timeout_ms: 9223372036854775807}}`,
			`main {timeout {timeout {seconds: 9223372036 nanos: 854000000}}}`},
		{
			`action {emit_progress_action {start_message: "a" success_message: "b"
				failure_message_prefix: "c" action ` + action + `}}`,
			`main {announce {start: "a" success: "b" failure: "c" step ` + step + `}}`,
		},
		{`action {try_action {action ` + action + `}}`, `main {attempt ` + step + `}`},
		{`action {serial_action {actions ` + action + `}}`, `main {serial {steps ` + step + `}}`},
		{`action {parallel_action {actions ` + action + `}}`, `main {parallel {steps ` + step + `}}`},
		{`action {codependent_action {actions ` + action + `}}`, `main {codependent {steps ` + step + `}}`},
		{`setup ` + action + ` monitor ` + action + ` sidecars {action ` + action + `}`,
			`setup ` + step + ` monitor ` + step + ` sidecars ` + step},
		{
			`setup ` + action + ` cached_dependencies {from: "c"} image_layers {url: "s" layer_type: SHARED}
			image_layers {url: "e" layer_type: EXCLUSIVE digest_algorithm: SHA512 digest_value: "ab"}`,
			`setup {serial {steps {download {url: "s" cache_key: "s"}} steps {download {url: "c" cache_key: "c"}}
			steps {download {url: "e" checksum_algorithm: "sha512" checksum: "ab"}} steps ` + step + `}}`,
		},
		{
			`root_fs: "preloaded+layer:linux?layer=l&layer_path=/p&layer_digest=ab"`,
			`setup {download {url: "l" to: "/p" checksum_algorithm: "sha256" checksum: "ab"}}`,
		},
		{
			`ports: [80, 81] check_definition {checks {http_check {port: 80}}
				readiness_checks {tcp_check {port: 81 connect_timeout_ms: 2000 interval_ms: 3000}}}`,
			`ports: [80, 81] checks {http: "/" timeout {seconds: 1} every {seconds: 30}}
				ready_checks {port: "p81" timeout {seconds: 2} every {seconds: 3}}`,
		},
	} {
		same(t, c[0], Manifest(lrp(t, c[0])).Spec.Program, parse(t, &model.Program{}, c[1]))
	}
}

func TestSettingsBecomeTheSpec(t *testing.T) {
	const always = `stack: "linux" on_crash {give_up: 200 immediate: 2 backoff {seconds: 30}
		max_backoff {seconds: 960}} `
	for text, want := range map[string]string{
		``: `start_timeout {seconds: 604800}`,
		`start_timeout_ms: 3000 update_strategy: RECREATE placement_tags: ["b", "a"] ports: [80, 81, 80]
		memory_mb: 2 disk_mb: 1 sidecars {memory_mb: 1}`: `start_timeout {seconds: 3}
		strategy: STRATEGY_RECREATE surge: 1
		tags: ["a", "b"] extra_ports: "p81" memory: 2097152 disk: 1048576`,
	} {
		got := Manifest(lrp(t, text)).Spec
		got.Program, got.Env = nil, nil
		same(t, text, got, model.WithDefaults(parse(t, &model.Spec{}, always+want)))
	}
}

func TestPortsAreListedOnceAndIncludeThoseOfChecks(t *testing.T) {
	for text, want := range map[string][]uint32{
		``:                       {0},
		`ports: [81, 0, 80, 81]`: {81, 80},
		`ports: 80 check_definition {checks {tcp_check {port: 90}}}`: {80, 90},
	} {
		same(t, text, Ports(lrp(t, text)), want)
		same(t, text, len(Manifest(lrp(t, text)).Spec.ExtraPorts), len(want)-1)
	}
}

func expanded(env map[string]string) map[string]string {
	cell := map[string]string{"PORT": "61000", "PORT_P8081": "61001", "BELAY_INSTANCE": "id", "BELAY_INDEX": "3",
		model.OuterIP: "127.0.0.2", model.InnerIP: "127.0.0.2",
		model.OuterPort(""): "61000", model.OuterPort("p8081"): "61001"}
	values := map[string]string{}
	for name, value := range env {
		values[name] = model.Expand(value, cell)
	}
	return values
}

func TestVariablesExpandAsInDiego(t *testing.T) {
	spec := Manifest(lrp(t, `ports: [8080, 8081] action {run_action {env {name: "PORT" value: "8080"}}}
		monitor {run_action {env {name: "PORT" value: "9"}}}
		environment_variables [{name: "PORT" value: "8081"}, {name: "TEXT" value: "${PORT} $${PORT}"},
		{name: "INSTANCE_INDEX" value: "mine"}]`)).Spec
	same(t, "an instance's", expanded(spec.Env), map[string]string{
		"PORT":                    "61001",
		"TEXT":                    "${PORT} $${PORT}",
		"INSTANCE_GUID":           "id",
		"CF_INSTANCE_GUID":        "id",
		"INSTANCE_INDEX":          "3",
		"CF_INSTANCE_INDEX":       "3",
		"CF_INSTANCE_IP":          "127.0.0.2",
		"CF_INSTANCE_INTERNAL_IP": "127.0.0.2",
		"CF_INSTANCE_PORT":        "61000",
		"CF_INSTANCE_ADDR":        "127.0.0.2:61000",
		"CF_INSTANCE_PORTS":       `[{"external":61000,"internal":8080},{"external":61001,"internal":8081}]`,
	})
	same(t, "a container port", expanded(spec.Program.Main.GetRun().Env)["PORT"], "61000")
	same(t, "another port", expanded(spec.Program.Monitor.GetRun().Env)["PORT"], "9")
}

func TestATaskBecomesASpec(t *testing.T) {
	spec := TaskSpec(parse(t, &diego.TaskDefinition{}, `root_fs: "preloaded:linux" result_file: "out" max_pids: 1
		cached_dependencies {from: "c" cache_key: "k"} environment_variables {value: "nameless"} action `+action))
	same(t, "the program", spec.Program,
		parse(t, &model.Program{}, `result_file: "out" setup {download {url: "c" cache_key: "k"}} main `+step))
	same(t, "the obstacle", spec.Obstacle, "belay's cells do not enforce max_pids")
	same(t, "the variables", expanded(spec.Env), map[string]string{
		"CF_INSTANCE_IP":          "127.0.0.2",
		"CF_INSTANCE_INTERNAL_IP": "127.0.0.2",
		"CF_INSTANCE_PORT":        "",
		"CF_INSTANCE_ADDR":        "",
		"CF_INSTANCE_PORTS":       "[]",
	})
}

func TestWhatCellsCannotRunIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`network {} certificate_properties {} privileged: true cpu_weight: 5`: "",
		`root_fs: "docker:///Busybox"`:                                        "docker://REGISTRY",
		`root_fs: "extra:thing"`:                                              "preloaded:NAME",
		`egress_rules {} volume_mounts {}`:                                    "egress_rules, volume_mounts",
		`sidecars {action {run_action {volume_mounted_files {}}}}`:            "volume_mounted_files",
		`volume_mounted_files {}`:                                             "volume_mounted_files",
		`network {properties {key: "a"}}`:                                     "network",
		`certificate_properties {organizational_unit: "a"}`:                   "certificate_properties",
		`trusted_system_certificates_path: "/a"`:                              "trusted_system_certificates_path",
		`placement_tags: "\xff"`:                                              "UTF-8",

		`action {run_action {path: "` + strings.Repeat("a", model.MaxManifestBytes) + `"}}`: "take more than",
	} {
		m := Manifest(lrp(t, text))
		if got := m.Spec.Obstacle; !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("%.100s: the obstacle is %q, want %q", text, got, want)
		}
		if _, err := proto.Marshal(m); err != nil {
			t.Errorf("%.100s: %v", text, err)
		}
	}
}

func routesOf(m *model.Manifest) string {
	var texts []string
	for _, route := range m.Routes {
		texts = append(texts, strings.TrimSuffix(route.Text()+":"+route.Port, ":"))
	}
	return strings.Join(texts, " ")
}

func TestOnlyHTTPRoutesThatCanBeHonouredAreServed(t *testing.T) {
	const open = `{"hostnames":["a.test","*.test","a.test/x/y/z","a.test/xx","b.test"],"port":8080}`
	for document, want := range map[string]string{
		`[{"hostnames":["B.test/%C3%A9/","a.test","a.test","bad host"],"port":8080},
			{"hostnames":["a.test/admin"],"port":8081}]`: "a.test a.test/admin:p8081 b.test/é",
		`[{"hostnames":["a.test"]}]`:          "a.test",
		`[{"hostnames":["a.test"],"port":9}]`: "",
		`[{"hostnames":["a.test"],"port":8080,"route_service_url":null,"isolation_segment":"",
			"protocol":"http1","options":{"loadbalancing":"hash"}}]`: "a.test",
		`[{"hostnames":["a.test"],"port":8080,"isolation_segment":"private"}]`:       "",
		`[{"hostnames":["a.test"],"port":8080,"options":{"allowed_sources":["x"]}}]`: "",
		`[` + open + `,{"hostnames":["A.test/x/y"],"port":8080,
			"route_service_url":"https://auth.test"}]`: "a.test/x/y/z a.test/xx b.test",
		`[7,{"hostnames":["a.test"],"port":"80"},{"hostnames":["b.test"],"port":8080}]`: "b.test",
		`{"hostnames":["a.test"]}`: "",
	} {
		d := lrp(t, `ports: [8080, 8081]`)
		d.Routes = &diego.ProtoRoutes{Routes: map[string][]byte{"cf-router": []byte(document)}}
		same(t, document, routesOf(Manifest(d)), want)
	}
}

func TestOnlyPlainTCPRoutesAreServed(t *testing.T) {
	for document, want := range map[string]string{
		`[{"router_group_guid":"g","external_port":5000,"container_port":8081},
			{"external_port":4000,"container_port":8080}]`: "tcp://:4000 tcp://:5000:p8081",
		`[{"external_port":5000,"container_port":9},{"external_port":70000,"container_port":8080},
			{"container_port":8080}]`: "",
		`[{"external_port":5000,"container_port":8080,"sni_hostname":"a.test"}]`: "",
	} {
		d := lrp(t, `ports: [8080, 8081]`)
		d.Routes = &diego.ProtoRoutes{Routes: map[string][]byte{"tcp-router": []byte(document)}}
		same(t, document, routesOf(Manifest(d)), want)
	}
}

func TestADockerRootFSNamesAnImage(t *testing.T) {
	digest := "sha256:" + strings.Repeat("a", 64)
	for rootFS, want := range map[string]string{
		"docker:///busybox":                       "busybox",
		"docker:///team/web#1.2":                  "team/web:1.2",
		"docker://registry.example:5000/web#v":    "registry.example:5000/web:v",
		"docker://registry.example/web#" + digest: "registry.example/web@" + digest,
		"docker://registry.example/web@" + digest: "registry.example/web@" + digest,
	} {
		same(t, rootFS, TaskSpec(&diego.TaskDefinition{RootFs: rootFS}).GetImage().GetName(), want)
	}
}

func TestAnUpdateKeepsTheSpec(t *testing.T) {
	d := lrp(t, `ports: [80, 81] action `+action)
	updated := Manifest(d.Updated(parse(t, &diego.DesiredLRPUpdate{},
		`instances: 5 annotation: "a" image_username: "u" image_password: "p"
		metric_tags {key: "a" value {static: "b"}}
		routes {routes {key: "cf-router" value: '[{"hostnames":["a.test"],"port":81,"protocol":"http2"}]'}}`)))
	same(t, "the spec", updated.Spec, Manifest(d).Spec)
	same(t, "the instances", updated.GetInstances(), 5)
	same(t, "the routes", routesOf(updated), "a.test:p81")
}

func TestANativeAppIsShownAsAnLRP(t *testing.T) {
	spec := parse(t, &model.Spec{},
		`command {shell: "serve"} memory: 1048577 extra_ports: "admin" env {key: "KEY" value: "secret"}`)
	show := func(app string) *diego.DesiredLRP { return Desired(parse(t, &model.App{}, `name: "web" `+app), spec) }
	d := show(`instances: 2 routes {host: "a.test" path: "/x"}`)
	d.ModificationTag = nil
	same(t, "the LRP", d, parse(t, &diego.DesiredLRP{},
		`process_guid: "web" log_guid: "web" domain: "belay" root_fs: "preloaded:host"
		instances: 2 memory_mb: 2 ports: [8080, 8081] action {run_action {path: "/bin/sh" args: ["-c", "serve"]}}
		metric_tags {key: "source_id" value {static: "web"}}
		routes {routes {key: "cf-router" value: '[{"hostnames":["a.test/x"],"port":8080}]'}}`))

	var epochs []string
	for _, app := range []string{``, `instances: 1`, `revision: 1`, `routes {host: "a.test"}`} {
		epoch := show(app).ModificationTag.Epoch
		if slices.Contains(epochs, epoch) {
			t.Errorf("%s does not move the tag", app)
		}
		epochs = append(epochs, epoch)
	}
	same(t, "the epoch after a change that is not shown", show(`good_revision: 1`).ModificationTag.Epoch, epochs[0])
}

func FuzzAValidLRPCanBeStored(f *testing.F) {
	seed, err := proto.Marshal(lrp(f,
		`domain: "d" metric_tags {key: "a" value {static: "b"}} ports: [80, 81] action `+action+`
		check_definition {checks {tcp_check {port: 90}}}
		routes {routes {key: "cf-router" value: '[{"hostnames":["a.test/x"],"port":81}]'}}`))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var d diego.DesiredLRP
		if proto.Unmarshal(encoded, &d) != nil || d.Validate() != nil {
			return
		}
		m := Manifest(d.AsStored())
		if _, err := proto.Marshal(m); err != nil || len(Ports(&d)) != 1+len(m.Spec.ExtraPorts) {
			t.Errorf("%v gives %v, and the error %v", &d, m, err)
		}
	})
}

func TestTheStacksOwnUserIsOptional(t *testing.T) {
	spec := TaskSpec(parse(t, &diego.TaskDefinition{},
		`root_fs: "preloaded:linux" action {run_action {path: "a" user: "vcap"}}`))
	same(t, "the optional users", spec.Program.OptionalUsers, []string{"vcap"})
}
