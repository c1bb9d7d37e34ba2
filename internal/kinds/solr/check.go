package solr

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/belay-run/belay/internal/core/model"
	"github.com/belay-run/belay/internal/kinds/kube"
)

// This file refuses the settings that would take from belay what it must decide: where a node listens, what
// it is called, whom it joins and where its data is. Solr and ZooKeeper judge all others.

var (
	moduleName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,99}$`) })
	server     = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(
			`^([\w.-]{1,253}|\[[0-9A-Fa-f:.]{2,45}\])` +
				`(:([1-9][0-9]{0,3}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5]))?$`)
	})
	chroot = regexp.MustCompile(`^(/[\w.:@+=-]+)+$`)

	reservedVariable = regexp.MustCompile(`^(PATH|STOP_PORT|TMPDIR|ZK_HOST|` + ServersVariable + `|` + ChrootVariable +
		`|` + ResolveVariable + `|` + ImageVariable +
		`|SOLR_(HOME|DATA_HOME|INCLUDE|MODE|LOGS_DIR|PID_DIR|JETTY_HOST|HOST\w*|PORT\w*|SSL_\w+))$`)
	reservedProperty = regexp.MustCompile(
		`(?:^|\s)-D(zkHost|host|hostPort|jetty\.(?:host|port)|solr\.(?:host|port)\.\w+|` +
			`solr\.(?:solr|data)\.home|jdk\.net\.hosts\.file)=`)
	// fieldOf names the field that sets each of these variables.
	fieldOf = map[string]string{
		"SOLR_OPTS":      "spec.solrOpts",
		"SOLR_JAVA_MEM":  "spec.solrJavaMem",
		"SOLR_HEAP":      "spec.solrJavaMem",
		"GC_TUNE":        "spec.solrGCTune",
		"SOLR_MODULES":   "spec.solrModules",
		"SOLR_LOG_LEVEL": "spec.solrLogLevel",
		"JAVA_HOME":      "the annotation belay.run/java-home",
		"SOLR_JAVA_HOME": "the annotation belay.run/java-home",
	}

	configKey         = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.-]{1,200}$`) })
	reservedConfigKey = regexp.MustCompile(
		`^(dataDir|dataLogDir|(secureC|c)lientPort(Address)?|dynamicConfigFile|reconfigEnabled|standaloneEnabled|` +
			`quorumListenOnAllIPs|peerType|observerMasterPort|(server|group|weight|admin|4lw|metricsProvider)\..*)$`)
)

// checkModule refuses a name that cannot be a module's.
func checkModule(name string) error {
	if !moduleName().MatchString(name) {
		return kube.Invalid(model.Quote(name)+" is not a module's name", "write one name for each item, such as ltr")
	}
	return nil
}

// checkLogLevel checks a level that is in upper case already.
func checkLogLevel(level string) error {
	levels := []string{"ALL", "TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL", "OFF"}
	if !slices.Contains(levels, level) {
		return kube.Invalid(model.Quote(level)+" is not a log level", "use one of "+strings.Join(levels, ", "))
	}
	return nil
}

// checkOptions checks some options for Java.
func checkOptions(options string) error {
	if property := reservedProperty.FindStringSubmatch(options); property != nil {
		return kube.Invalid(
			"it sets "+property[1]+", but belay gives each node its address, its folder and its ZooKeeper",
			"remove that option")
	}
	return nil
}

// checkVariable checks the name of an environment variable.
func checkVariable(name string) error {
	if field := fieldOf[name]; field != "" {
		return kube.Invalid("belay sets "+name+" for each member", "use "+field)
	}
	if reservedVariable.MatchString(name) {
		return kube.Invalid("belay decides "+name+" for each member", "remove it")
	}
	return nil
}

// checkServers checks a connection string, which has no chroot.
func checkServers(servers string) error {
	for address := range strings.SplitSeq(servers, ",") {
		if !server().MatchString(address) {
			return kube.Invalid(model.Quote(address)+" is not a ZooKeeper server's address",
				"write a list such as zk-0:2181,zk-1:2181, and put a path under chroot")
		}
	}
	return nil
}

// parseChroot returns a path in ZooKeeper with one slash before each name. The root is empty.
func parseChroot(text string) (string, error) {
	clean := path.Clean("/" + text)
	if clean == "/" {
		return "", nil
	}
	if !chroot.MatchString(clean) {
		return "", kube.Invalid(model.Quote(text)+" is not a path in ZooKeeper", "write one such as /solr")
	}
	return clean, nil
}

// checkConfig checks a line of zoo.cfg.
func checkConfig(key, value string) error {
	switch {
	case !configKey().MatchString(key) || strings.ContainsAny(value, "\r\n"):
		return kube.Invalid("this is not one line of zoo.cfg", "write one setting for each key")
	case reservedConfigKey.MatchString(key):
		return kube.Invalid("belay gives each server its addresses, its peers and its folder", "remove it")
	}
	return nil
}
