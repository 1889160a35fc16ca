// A client-go informer that does the work of programs/watcher.cpp, over protobuf.
package main

import (
	"fmt"
	"os"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/fields"
	typed "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		panic(err)
	}
	config.ContentType = "application/vnd.kubernetes.protobuf"
	source := cache.NewListWatchFromClient(typed.NewForConfigOrDie(config).RESTClient(), "pods", os.Args[1], fields.Everything())
	informer := cache.NewSharedInformer(source, &core.Pod{}, 0)
	added, removed := 0, 0
	informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { added++ },
		DeleteFunc: func(any) {
			if removed++; removed == added {
				fmt.Println("removed", removed)
			}
		},
	})
	go informer.Run(nil)
	cache.WaitForCacheSync(nil, informer.HasSynced)
	fmt.Println("listed", len(informer.GetStore().ListKeys()))
	select {}
}
