allow:
  shell:
    - docker {ps,images,logs,version,info,stats,top,port}
    - docker {container,image,volume,network} ls
    - docker compose {ps,logs,ls,images,top}
    - docker compose -f * {ps,logs}
    - docker-compose {ps,logs}
ask:
  shell:
    # A container can reach anything on the machine.
    - docker {build,run,exec,start,stop,restart,kill,rm,rmi,pull,tag,cp,inspect,login}
    - docker {buildx} {build,bake}
    - docker {system,volume,image,container,network} {prune,rm}
    - docker compose {up,down,build,run,exec,start,stop,restart,kill,rm,pull,push,config}
    - docker compose -f * {up,down,build,run,exec,restart}   # so that these too run outside once approved
    - docker-compose {up,down,build,run,exec,restart,push}
