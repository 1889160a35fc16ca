package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"

	"golang.org/x/net/websocket"
	core "k8s.io/api/core/v1"
)

var (
	toAgents io.Writer
	// By address: the key of the pod whose agent runs there.
	agents sync.Map
)

// hostAgents starts the program that simulates all agents. It calls exited with the key of each pod whose agent exits.
func hostAgents(program string, exited func(string)) {
	command := exec.Command(program)
	command.Stderr = os.Stderr
	toAgents = must(command.StdinPipe())
	lines := bufio.NewScanner(must(command.StdoutPipe()))
	must(0, command.Start())
	go func() {
		for lines.Scan() {
			if key, ok := agents.LoadAndDelete(lines.Text()); ok {
				exited(key.(string))
			}
		}
		panic("the simulated agents have ended")
	}()
}

// startAgent does nothing for a pod that runs its image's entrypoint.
func startAgent(key string, pod *core.Pod, address string) {
	flags := map[string]string{}
	for _, word := range pod.Spec.Containers[0].Command {
		name, value, _ := strings.Cut(word, "=")
		flags[name] = value
	}
	if flags["--key"] != "" {
		agents.Store(address, key)
		fmt.Fprintln(toAgents, address, flags["--key"], flags["--identity"])
	}
}

// serveExec joins the exec's stdin and stdout to the pod's agent, whatever its command is. The first byte of each
// message is the number of its stream.
func serveExec(reply http.ResponseWriter, request *http.Request) {
	pod := podOf(request)
	if pod == nil {
		http.NotFound(reply, request)
		return
	}
	handshake := func(config *websocket.Config, _ *http.Request) error {
		config.Protocol = []string{"v4.channel.k8s.io"}
		return nil
	}
	websocket.Server{Handshake: handshake, Handler: func(client *websocket.Conn) {
		agent, err := net.Dial("tcp", pod.address+":31416")
		if err != nil {
			return
		}
		go func() {
			defer agent.Close()
			for message := []byte{}; websocket.Message.Receive(client, &message) == nil; {
				agent.Write(message[1:])
			}
		}()
		for message := append([]byte{1}, make([]byte, 32<<10)...); ; {
			size, err := agent.Read(message[1:])
			if err != nil || websocket.Message.Send(client, message[:1+size]) != nil {
				websocket.Message.Send(client, []byte("\x03"+`{"status":"Success"}`))
				return
			}
		}
	}}.ServeHTTP(reply, request)
}
