allow:
  shell:
    # The files that these use are judged too.
    - "{cd,pwd,ls,tree,stat,file,du,which,echo,printf,date,sleep,test,[,true,false,basename,dirname,realpath}"
    - "{cat,head,tail,nl,wc,grep,rg,find,sed,sort,uniq,cut,tr,diff,jq}"
    - "{mkdir,rmdir,touch,chmod,cp,mv,rm,ln,tee}"
    # And so is what these run.
    - "{timeout,time,xargs}"
    - "{bash,sh} {-c,-lc}"
