from tenuto.workspace.files.documents import is_pdf as is_pdf
