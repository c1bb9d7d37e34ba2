package diego

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"
)

const (
	layers = `legacy_download_user: "u" cached_dependencies {from: "c" to: "/c"}
		image_layers {url: "s" destination_path: "/s" layer_type: SHARED}
		image_layers {url: "e" destination_path: "/e"
		layer_type: EXCLUSIVE digest_algorithm: SHA256 digest_value: "ab"} `
	dependencies = `legacy_download_user: "u" cached_dependencies {from: "s" to: "/s" cache_key: "s"}
		cached_dependencies {from: "c" to: "/c"} `
	exclusive = `parallel_action {actions {download_action {from: "e" to: "/e" cache_key: "sha256:ab"
		user: "u" checksum_algorithm: "sha256" checksum_value: "ab"}}}`
	afterLayer = `serial_action {actions {` + exclusive + `} actions {` + run + `}}`
)

func same(t *testing.T, what string, got, want proto.Message) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestFormsOfAnLRP(t *testing.T) {
	in := func(v Version) func(*DesiredLRP) *DesiredLRP {
		return func(d *DesiredLRP) *DesiredLRP { return d.Downgrade(v) }
	}
	after := func(update string) func(*DesiredLRP) *DesiredLRP {
		return func(d *DesiredLRP) *DesiredLRP { return d.Updated(parse(t, &DesiredLRPUpdate{}, update)) }
	}
	const tagged = `metric_tags {key: "source_id" value {static: "s"}} `
	const other = `metric_tags {key: "a" value {static: "b"}} `
	const updatable = tagged +
		`instances: 2 annotation: "a" routes {routes {key: "r" value: "1"}} image_username: "u" image_password: "p"`
	for name, c := range map[string]struct {
		form     func(*DesiredLRP) *DesiredLRP
		in, want string
	}{
		"V3 keeps layers":        {in(V3), layers, layers},
		"the tag gives the guid": {in(V3), tagged, tagged + `metrics_guid: "s"`},
		"the guid gives the tag": {in(V3), other + `metrics_guid: "s"`, other + tagged + `metrics_guid: "s"`},
		"V2 without setup":       {in(V2), layers, dependencies + `setup {` + exclusive + `}`},
		"V2 with setup":          {in(V2), layers + `setup {` + run + `}`, dependencies + `setup {` + afterLayer + `}`},
		"V0": {
			in(V0),
			`start_timeout_ms: 2500 cached_dependencies {from: "c"}
				action {try_action {action {timeout_action {timeout_ms: 2}}}}`,
			`start_timeout_ms: 2500 deprecated_start_timeout_s: 2
			setup {serial_action {actions {parallel_action {actions {download_action {from: "c"}}}}}}
			action {try_action {action {timeout_action {timeout_ms: 2 deprecated_timeout_ns: 2000000}}}}`,
		},
		"stored": {(*DesiredLRP).AsStored, `ports: [2, 1, 2] deprecated_start_timeout_s: 1`,
			`ports: [2, 1] routes {}`},
		"stored routes": {(*DesiredLRP).AsStored, `routes {routes {key: "r" value: "[1, 2]"}}`,
			`routes {routes {key: "r" value: "[1,2]"}}`},
		"routing info": {(*DesiredLRP).RoutingInfo, plainLRP,
			tagged + `process_guid: "web" domain: "d" routes {} modification_tag {}`},
		"an empty update": {after(``), updatable, updatable},
		"an update to zero": {after(
			other + `instances: 0 annotation: "" routes {} image_username: "" image_password: ""`), updatable,
			other + `routes {}`},
	} {
		d := parse(t, &DesiredLRP{}, c.in)
		same(t, name, c.form(d), parse(t, &DesiredLRP{}, c.want))
		same(t, name+", the receiver", d, parse(t, &DesiredLRP{}, c.in))
	}
}

func TestSchedulingInfo(t *testing.T) {
	d := parse(t, &DesiredLRP{}, plainLRP, `instances: 2 max_pids: 3 volume_mounts {driver: "nfs"} placement_tags: "t"`)
	same(t, "the info", d.SchedulingInfo(),
		parse(t, &DesiredLRPSchedulingInfo{}, `desired_lrp_key {process_guid: "web" domain: "d"}
		instances: 2 desired_lrp_resource {root_fs: "preloaded:linux" max_pids: 3} routes {} modification_tag {}
		volume_placement {driver_names: "nfs"} placement_tags: "t"`))
}

func TestFormsOfATask(t *testing.T) {
	const text = `task_guid: "t" task_definition {` + layers + `action {` + run + `}}`
	task := parse(t, &Task{}, text)
	same(t, "V2", task.Downgrade(V2),
		parse(t, &Task{}, `task_guid: "t" task_definition {`+dependencies+`action {`+afterLayer+`}}`))
	same(t, "V3", task.Downgrade(V3), parse(t, &Task{}, text))
}

func TestStringsHoldAnyBytes(t *testing.T) {
	sent := &StartActualLRPRequest{AvailabilityZone: "\xff", MetricTags: map[string]string{"\xfe": "\xfd"}}
	encoded, err := proto.Marshal(sent)
	var got StartActualLRPRequest
	if err != nil || proto.Unmarshal(encoded, &got) != nil || !proto.Equal(&got, sent) {
		t.Errorf("got %v and the error %v", &got, err)
	}
}
