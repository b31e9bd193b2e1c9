banner: ""
owner: nobody
