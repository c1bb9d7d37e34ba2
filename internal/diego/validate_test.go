package diego

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

const (
	run       = `run_action {path: "a" user: "u"}`
	plainTask = `root_fs: "preloaded:linux" action {` + run + `} `
	plainLRP  = plainTask + `process_guid: "web" domain: "d" metric_tags {key: "source_id" value {static: "s"}} `
	keys      = `actual_lrp_key {process_guid: "p" domain: "d"}
		actual_lrp_instance_key {instance_guid: "i" cell_id: "c"} `
)

// parse reads texts into m. A later one replaces whole fields of an earlier one.
func parse[M proto.Message](t testing.TB, m M, texts ...string) M {
	t.Helper()
	for _, text := range texts {
		next := m.ProtoReflect().New()
		if err := prototext.Unmarshal([]byte(text), next.Interface()); err != nil {
			t.Fatal(err)
		}
		next.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
			m.ProtoReflect().Set(field, value)
			return true
		})
	}
	return m
}

// wantVerdict wants an error about a field, or none if that is empty.
func wantVerdict(t *testing.T, r proto.Message, text, field string) {
	t.Helper()
	err := ValidateRequest(r)
	if definition, ok := r.(interface{ Validate() error }); ok {
		err = definition.Validate()
	}
	aboutField := err != nil && strings.Contains(err.Error(), field+" ")
	if field == "" && err != nil || field != "" && !aboutField {
		t.Errorf("%T %.150s: got %v, want an error about %q", r, text, err, field)
	}
}

func quoted(n int) string { return `"` + strings.Repeat("1", n) + `"` }

func nested(depth int) string {
	return strings.Repeat("action {try_action {", depth-1) + "action {" + run + "}" + strings.Repeat("}}", depth-1)
}

func TestRulesForLRPsAndTasks(t *testing.T) {
	const layer = `image_layers {url: "u" destination_path: "p" media_type: TGZ `
	const egress = `egress_rules {destinations: "127.0.0.1" `
	for text, field := range map[string]string{
		``:                                               "",
		`root_fs: "linux"`:                               "rootfs",
		`action {}`:                                      "action.kind",
		`action {try_action {action {}}}`:                "action.try.action.kind",
		`action {serial_action {}}`:                      "action.serial.actions",
		`action {emit_progress_action {}}`:               "action.emit_progress.action",
		`action {run_action {path: "a"}}`:                "action.run.user",
		`action {upload_action {to: "a"}}`:               "action.upload.from",
		`action {` + run + ` serial_action {}}`:          "",
		`action {timeout_action {action {` + run + `}}}`: "timeout_ms",

		`action {parallel_action {actions {` + run + `} actions {}}}`: "actions[1].kind",

		`action {download_action {from: "a" to: "b" user: "u" checksum_algorithm: "MD5" checksum_value: "c"}}`: "",

		`cached_dependencies {from: "a" to: "b" checksum_algorithm: "sha512"
			checksum_value: "c"}`: "checksum_algorithm",

		`cached_dependencies {from: "a" to: "b" checksum_algorithm: "md5"}`: "checksum_value",

		nested(MaxActionDepth):                                     "",
		nested(MaxActionDepth + 1):                                 "action",
		`memory_mb: -1`:                                            "memory_mb",
		`disk_mb: -1`:                                              "disk_mb",
		`max_pids: -1`:                                             "max_pids",
		`log_rate_limit {bytes_per_second: -1}`:                    "",
		`log_rate_limit {bytes_per_second: -2}`:                    "log_rate_limit",
		`annotation: ` + quoted(10240):                             "",
		`annotation: ` + quoted(10241):                             "annotation",
		`annotation: "\xff"`:                                       "",
		`log_source: ` + quoted(MaxDefinitionBytes):                "definition",
		`image_username: "u"`:                                      "image_password",
		`image_password: "p"`:                                      "image_username",
		layer + `layer_type: SHARED}`:                              "",
		layer + `layer_type: SHARED digest_value: "d"}`:            "digest_algorithm",
		layer + `layer_type: SHARED digest_algorithm: SHA512}`:     "digest_value",
		layer + `layer_type: EXCLUSIVE} legacy_download_user: "u"`: "digest_algorithm",
		layer + `layer_type: EXCLUSIVE digest_algorithm: SHA256 digest_value: "d"}`:     "legacy_download_user",
		egress + `protocol: "tcp" ports: 70000}`:                                        "",
		egress + `protocol: "tcp"}`:                                                     "ports",
		egress + `protocol: "udp" ports: 0}`:                                            "ports",
		egress + `protocol: "udp" ports: 1 port_range {start: 1 end: 1}}`:               "ports",
		egress + `protocol: "udp" port_range {start: 2 end: 1}}`:                        "port_range",
		egress + `protocol: "icmpv6"}`:                                                  "icmp_info",
		egress + `protocol: "all" icmp_info {}}`:                                        "icmp_info",
		egress + `protocol: "all" destinations: "127.0.0.0/8,::1,127.0.0.9-127.0.1.1"}`: "",
		egress + `protocol: "all" destinations: "127.0.1.1-127.0.0.9"}`:                 "destinations",
		`egress_rules {protocol: "all"}`:                                                "destinations",
	} {
		wantVerdict(t, parse(t, &DesiredLRP{}, plainLRP, text), text, field)
		wantVerdict(t, parse(t, &TaskDefinition{}, plainTask, text), text, field)
	}
}

func TestRulesThatDoNotApplyToTasks(t *testing.T) {
	for text, field := range map[string]string{
		`environment_variables {value: "v"}`:                        "environment_variables[0].name",
		`volume_mounts {driver: "d" mode: "w"}`:                     "mode",
		`volume_mounts {driver: "d" mode: "r" dedicated {}}`:        "mounter_id",
		`volume_mounted_files {content: ` + quoted(1<<20+1) + `}`:   "volume_mounted_files",
		`metric_tags {key: "a" value {}}`:                           `metric_tags["a"]`,
		`metric_tags {key: "a" value {static: "s" dynamic: INDEX}}`: `metric_tags["a"]`,
		`metrics_guid: "other"`:                                     "metrics_guid",
	} {
		wantVerdict(t, parse(t, &DesiredLRP{}, plainLRP, text), text, field)
		wantVerdict(t, parse(t, &TaskDefinition{}, plainTask, text), text, "")
	}
}

func TestRulesForLRPs(t *testing.T) {
	for text, field := range map[string]string{
		`process_guid: "a.b"`:                       "process_guid",
		`process_guid: "a\n"`:                       "process_guid",
		`process_guid: ` + quoted(MaxProcessGUID):   "",
		`process_guid: ` + quoted(MaxProcessGUID+1): "process_guid",
		`domain: "a\0"`:                             "domain",
		`domain: "\xff"`:                            "domain",
		`instances: 10000`:                          "",
		`instances: 10001`:                          "instances",
		`setup {}`:                                  "setup.kind",
		`monitor {}`:                                "monitor.kind",
		`sidecars {}`:                               "sidecars[0].action",
		`check_definition {checks {tcp_check {port: 65536}}}`:                                    "port",
		`check_definition {readiness_checks {tcp_check {port: 1} http_check {port: 1}}}`:         "http_check",
		`routes {routes {key: "a" value: "{"}}`:                                                  "routes",
		`routes {routes {key: "a" value: ` + quoted(128<<10) + `}}`:                              "",
		`routes {routes {key: "a" value: ` + quoted(128<<10) + `} routes {key: "b" value: "1"}}`: "routes",
	} {
		wantVerdict(t, parse(t, &DesiredLRP{}, plainLRP, text), text, field)
	}
}

func TestRulesForRequests(t *testing.T) {
	for _, c := range []struct {
		request     proto.Message
		text, field string
	}{
		{&DesireLRPRequest{}, `desired_lrp {` + plainTask + `process_guid: "p" domain: "d"}`,
			"desired_lrp.metric_tags"},
		{&UpdateDesiredLRPRequest{}, `process_guid: "p"`, ""},
		{&UpdateDesiredLRPRequest{}, `process_guid: "p" update {image_username: ""}`, "update.image_password"},
		{&UpdateDesiredLRPRequest{}, `process_guid: "p" update {instances: -1}`, "update.instances"},
		{&ClaimActualLRPRequest{},
			`process_guid: "p" index: -1 actual_lrp_instance_key {instance_guid: "i" cell_id: "c"}`, ""},
		{&RemoveActualLRPRequest{}, `process_guid: "p" actual_lrp_instance_key {}`, ""},
		{&RemoveActualLRPRequest{}, `process_guid: "p" index: -1`, "index"},
		{&StartActualLRPRequest{}, keys, "actual_lrp_net_info.address"},
		{&EvacuateRunningActualLRPRequest{}, keys + `actual_lrp_net_info {address: "a"}`, ""},
		{&CrashActualLRPRequest{}, keys, ""},
		{&EvacuateCrashedActualLRPRequest{}, keys, "error_message"},
		{&DesireTaskRequest{}, `task_guid: "t" domain: "d"`, "task_definition"},
		{&TaskGuidRequest{}, `task_guid: "a/b"`, ""},
		{&StartTaskRequest{}, `task_guid: "a/b" cell_id: "c"`, "task_guid"},
		{&CompleteTaskRequest{}, `task_guid: "t" cell_id: "c" result: "\xff"`, ""},
		{&RejectTaskRequest{}, `task_guid: "t"`, "rejection_reason"},
	} {
		wantVerdict(t, parse(t, c.request, c.text), c.text, c.field)
	}
}

func TestOnlyFiltersMayBeNil(t *testing.T) {
	filters := map[string]bool{
		"DesiredLRPsRequest":     true,
		"ActualLRPsRequest":      true,
		"ActualLRPGroupsRequest": true,
		"TasksRequest":           true,
	}
	protoregistry.GlobalTypes.RangeMessages(func(m protoreflect.MessageType) bool {
		name := string(m.Descriptor().Name())
		if m.Descriptor().FullName().Parent() == "diego.bbs.v1" && strings.HasSuffix(name, "Request") {
			if err := ValidateRequest(m.Zero().Interface()); (err == nil) != filters[name] {
				t.Errorf("a nil %s: %v", name, err)
			}
		}
		return true
	})
}
