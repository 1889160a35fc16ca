// Simulated nodes. They take the pods whose scheduler is "simulated", report them as running, serve one line as the
// log of each, and confirm their deletion once their agents have exited. Nothing runs but simulated agents. The
// arguments are the address at which the API server reaches the nodes, and the program that simulates the agents. The
// pods' addresses, 10.80.0.0/16, must be local ones. The nodes are removed on SIGTERM.
package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/workqueue"
)

const nodeCount = 50

var (
	client  *typed.CoreV1Client
	ctx     = context.Background()
	counter atomic.Int32
	// By "namespace/name".
	runningPods sync.Map
)

type runningPod struct {
	address string
	line    string
	ended   chan struct{}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func nodeName(number int) string { return fmt.Sprint("simulated-", number%nodeCount) }

func podOf(request *http.Request) *runningPod {
	found, _ := runningPods.Load(request.PathValue("namespace") + "/" + request.PathValue("pod"))
	pod, _ := found.(*runningPod)
	return pod
}

func serveLog(reply http.ResponseWriter, request *http.Request) {
	pod := podOf(request)
	if pod == nil {
		http.NotFound(reply, request)
		return
	}
	fmt.Fprintln(reply, pod.line)
	reply.(http.Flusher).Flush()
	if request.URL.Query().Get("follow") == "true" {
		select {
		case <-pod.ended:
		case <-request.Context().Done():
		}
	}
}

func nodeObject(number int, address *net.TCPAddr) *core.Node {
	return &core.Node{
		ObjectMeta: meta.ObjectMeta{Name: nodeName(number)},
		Spec:       core.NodeSpec{Taints: []core.Taint{{Key: "simulated", Effect: core.TaintEffectNoSchedule}}},
		Status: core.NodeStatus{
			Addresses:       []core.NodeAddress{{Type: core.NodeInternalIP, Address: address.IP.String()}},
			DaemonEndpoints: core.NodeDaemonEndpoints{KubeletEndpoint: core.DaemonEndpoint{Port: int32(address.Port)}},
			Conditions:      []core.NodeCondition{{Type: core.NodeReady, Status: core.ConditionTrue, LastHeartbeatTime: meta.Now()}},
		},
	}
}

func start(key string, pod *core.Pod) *runningPod {
	if found, ok := runningPods.Load(key); ok {
		return found.(*runningPod)
	}
	number := counter.Add(1)
	started := &runningPod{fmt.Sprintf("10.80.%d.%d", number/250%250, 1+number%250),
		time.Now().UTC().Format(time.RFC3339Nano) + " started", make(chan struct{})}
	runningPods.Store(key, started)
	startAgent(key, pod, started.address)
	return started
}

func runningStatus(pod *core.Pod, address string) core.PodStatus {
	now := meta.Now()
	status := core.PodStatus{Phase: core.PodRunning, QOSClass: pod.Status.QOSClass, StartTime: &now, HostIP: os.Args[1], PodIP: address}
	for _, kind := range []core.PodConditionType{core.PodReadyToStartContainers, core.PodInitialized, core.PodReady, core.ContainersReady, core.PodScheduled} {
		status.Conditions = append(status.Conditions, core.PodCondition{Type: kind, Status: core.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, core.ContainerStatus{
			Name: container.Name, Image: container.Image, Ready: true, ContainerID: "simulated://" + string(pod.UID),
			State: core.ContainerState{Running: &core.ContainerStateRunning{StartedAt: now}}})
	}
	return status
}

// advance takes the pod one step further.
func advance(key string, pod *core.Pod) (err error) {
	pods := client.Pods(pod.Namespace)
	switch {
	case pod.DeletionTimestamp != nil:
		if _, hasAgent := agents.Load(pod.Status.PodIP); hasAgent {
			return nil
		}
		if running, ok := runningPods.LoadAndDelete(key); ok {
			close(running.(*runningPod).ended)
		}
		err = pods.Delete(ctx, pod.Name, *meta.NewDeleteOptions(0))
	case pod.Spec.NodeName == "":
		node := core.ObjectReference{Kind: "Node", Name: nodeName(rand.Int())}
		err = pods.Bind(ctx, &core.Binding{ObjectMeta: meta.ObjectMeta{Name: pod.Name}, Target: node}, meta.CreateOptions{})
	case pod.Status.Phase == core.PodPending:
		pod.Status = runningStatus(pod, start(key, pod).address)
		_, err = pods.UpdateStatus(ctx, pod, meta.UpdateOptions{})
	}
	return err
}

func runPods() {
	queue := workqueue.NewTyped[string]()
	hostAgents(os.Args[2], queue.Add)
	note := func(object any) { queue.Add(must(cache.MetaNamespaceKeyFunc(object))) }
	source := cache.NewListWatchFromClient(client.RESTClient(), "pods", "", fields.OneTermEqualSelector("spec.schedulerName", "simulated"))
	informer := cache.NewSharedInformer(source, &core.Pod{}, 0)
	informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: note, UpdateFunc: func(_, object any) { note(object) }})
	for range 16 {
		go func() {
			for {
				key, _ := queue.Get()
				if object, exists, _ := informer.GetStore().GetByKey(key); exists {
					// After a conflict, a newer version is on its way.
					if err := advance(key, object.(*core.Pod).DeepCopy()); err != nil && !errors.IsNotFound(err) && !errors.IsConflict(err) {
						fmt.Fprintln(os.Stderr, err)
						queue.Add(key)
					}
				}
				queue.Done(key)
			}
		}()
	}
	informer.Run(nil)
}

func main() {
	config := must(clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG")))
	config.QPS, config.ContentType = -1, "application/vnd.kubernetes.protobuf"
	client = typed.NewForConfigOrDie(config)

	routes := http.NewServeMux()
	routes.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", serveLog)
	routes.HandleFunc("/exec/{namespace}/{pod}/{container}", serveExec)
	kubelet := &httptest.Server{Listener: must(net.Listen("tcp", os.Args[1]+":0")), Config: &http.Server{Handler: routes}, EnableHTTP2: true,
		TLS: &tls.Config{NextProtos: []string{"h2", "http/1.1"}}}
	kubelet.StartTLS()
	address := kubelet.Listener.Addr().(*net.TCPAddr)
	for number := range nodeCount {
		must(client.Nodes().Create(ctx, nodeObject(number, address), meta.CreateOptions{}))
		defer client.Nodes().Delete(ctx, nodeName(number), meta.DeleteOptions{})
	}
	go runPods()
	fmt.Println("ready")

	stopped, _ := signal.NotifyContext(ctx, syscall.SIGTERM)
	for heartbeat := time.Tick(8 * time.Second); ; {
		select {
		case <-stopped.Done():
			return
		case <-heartbeat:
			for number := range nodeCount {
				go client.Nodes().UpdateStatus(ctx, nodeObject(number, address), meta.UpdateOptions{})
			}
		}
	}
}
