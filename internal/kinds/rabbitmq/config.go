package rabbitmq

import (
	"fmt"
	"iter"
	"path"
	"regexp"
	"strings"
)

// RabbitMQ reads these in the order of their names, and the last value of a key wins.
const (
	defaultsFile   = ConfFolder + "/10-defaults.conf"
	userFile       = ConfFolder + "/11-default_user.conf"
	additionalFile = ConfFolder + "/90-additional.conf"
)

func isConf(file string) bool { return path.Dir(file) == "/"+ConfFolder }

// Settings yields the keys and values in the text of a rabbitmq.conf.
func Settings(conf string) iter.Seq2[string, string] {
	return func(yield func(key, value string) bool) {
		for line := range strings.Lines(conf) {
			line, _, _ = strings.Cut(line, "#")
			key, value, ok := strings.Cut(line, "=")
			if ok && !yield(strings.TrimSpace(key), strings.TrimSpace(value)) {
				return
			}
		}
	}
}

// defaults are the operator's. One is left out where the user's key would not replace it, but be combined with it.
func (c cluster) defaults() string {
	var conf strings.Builder
	unless := func(prefix, lines string) {
		for key := range Settings(c.AdditionalConfig) {
			if strings.HasPrefix(key, prefix) {
				return
			}
		}
		conf.WriteString(lines)
	}
	fmt.Fprintf(&conf, "cluster_name = %s\ncluster_partition_handling = pause_minority\nlog.console = true\n", c.Name)
	unless("log.file", "log.file = false\n")
	unless("queue_master_locator", "queue_leader_locator = balanced\n")
	unless("disk_free_limit", "disk_free_limit.absolute = 2GB\n")
	unless("auth_mechanisms", "auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = AMQPLAIN\n")
	if limit := c.MemoryLimit; limit > 0 {
		// Erlang needs room beyond what RabbitMQ counts.
		fmt.Fprintf(&conf, "total_memory_available_override_value = %d\n", limit-min(limit/5, 2<<30))
	}
	return conf.String()
}

var absolutePath = regexp.MustCompile(`(^|[\s="'])/[^\s"',;#]+`)

// relocate points the paths in a template that name one of the mounted files, or the folder of one, at
// where the member has it.
func relocate(template string, mounts map[string]string) string {
	return absolutePath.ReplaceAllStringFunc(template, func(match string) string {
		at := strings.IndexByte(match, '/')
		named := path.Clean(match[at:])
		for file := range mounts {
			if named == file || named == path.Dir(file) {
				return match[:at] + "${BELAY_FILES}" + match[at:]
			}
		}
		return match
	})
}
