allow:
  shell:
    - kubectl {get,describe,diff,logs,events,top,explain,version,api-resources,cluster-info}
    - kubectl {config,rollout,auth} {current-context,get-contexts,status,history,can-i}
    - helm {list,status,history}
ask:
  shell:
    - kubectl {exec,cp,debug,drain,cordon,uncordon,taint,port-forward}
    - kubectl config {use-context,set-context}
    - kubectl get secret
    - helm get
